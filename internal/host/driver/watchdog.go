package driver

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dispatch/dispatch/internal/core/run"
)

const (
	// handshakeLimit is how long an agent may take to get ready for its first message.
	handshakeLimit = 30 * time.Second
	// timeoutMargin is added to a tool's declared timeout, so that the tool can report its own timeout before the watchdog ends the run.
	timeoutMargin = 5 * time.Second
)

// tickEpoch is the instant from which the ticks of all drivers are counted.
var tickEpoch = time.Now()

// watchdog ends an agent that has been silent for too long.
//
// It measures silence by counting its own ticks, and not by the wall clock. So no time passes for it while the host sleeps,
// while no server is running, or while the run is kept waiting for something that is not the agent's fault.
type watchdog struct {
	// outputs counts the agent's signs of life, and lastOutput is the time of the latest.
	outputs    int
	lastOutput time.Time
	// silence is the count as of the last tick, and savedSilence the last count that was journalled.
	silence, savedSilence silence
	// age is for how long this driver has been watching the agent's process, not counting waits for services and MCP servers.
	age time.Duration
}

// silence says that the agent has been quiet for Quiet since it produced its output number Outputs.
type silence struct {
	Outputs int           `json:"outputs"`
	Quiet   time.Duration `json:"quiet"`
}

func (d *driver) tickInterval() time.Duration {
	return min(time.Second, time.Duration(d.run.Terms.Silence)/10)
}

// untilNextTick aligns the ticks of all drivers, so that a server with many quiet runs wakes up once for all of them.
func (d *driver) untilNextTick() time.Duration {
	interval := d.tickInterval()
	return interval - time.Since(tickEpoch)%interval
}

// tick reports the run's progress, and advances the watchdog by one interval.
func (d *driver) tick(ctx context.Context) error {
	progress := Progress{Seq: d.stored.Seq, LastOutput: d.lastOutput}
	if progress != d.reported {
		d.reported = progress
		d.OnProgress(progress)
	}
	if d.pid == 0 {
		return nil
	}
	if d.startingService == "" && d.GatewayWait() == "" {
		d.age += d.tickInterval()
	}
	switch {
	case d.finish != nil:
		// An agent that has finished gets exitGrace to exit, and cannot stretch that by printing more.
		d.silence.Quiet += d.tickInterval()
	case d.silence.Outputs != d.outputs:
		// The agent has produced output since the last tick, so the count starts again.
		d.silence = silence{Outputs: d.outputs}
		d.savedSilence = d.silence
	case d.waitingFor() == "" && !d.busy():
		d.silence.Quiet += d.tickInterval()
		return d.saveSilence()
	}
	return d.expireApprovals(ctx)
}

// saveSilence journals the count each time that it has grown by a tenth of the limit.
// So a restart of the server gives a silent agent at most that much more time.
func (d *driver) saveSilence() error {
	quiet := d.quietFor()
	if quiet-d.savedSilence.Quiet < d.silenceLimit()/10 {
		return nil
	}
	d.savedSilence = d.silence
	key := fmt.Sprintf("silence %d %s", d.outputs, quiet)
	return d.send(key, note{Silence: &d.silence}, nil)
}

// quietFor returns how much silence has been counted since the agent's last output.
func (d *driver) quietFor() time.Duration {
	if d.silence.Outputs != d.outputs {
		return 0
	}
	return d.silence.Quiet
}

// silenceLimit returns how long the agent may be silent: the run's limit, or longer while a tool that declared a longer timeout is open.
func (d *driver) silenceLimit() time.Duration {
	limit := time.Duration(d.run.Terms.Silence)
	for _, call := range d.openCalls {
		if call.timeout > 0 {
			limit = max(limit, call.timeout+timeoutMargin)
		}
	}
	return limit
}

// watchdogFailure returns the failure of an agent that has not got ready in time, or has been silent for too long. Otherwise it returns nil.
func (d *driver) watchdogFailure() *run.Failure {
	if d.ready == nil && d.age >= handshakeLimit {
		return run.Failf(run.SandboxInfrastructure, "The agent did not get ready within %s.%s", handshakeLimit, d.stderrTail())
	}
	limit := d.silenceLimit()
	if d.quietFor() < limit {
		return nil
	}
	if len(d.openCalls) == 0 {
		return run.Failf(run.SilentRun, "No output for %s, so the watchdog ended the run.%s", limit, d.stderrTail())
	}
	var tools []string
	for _, id := range slices.Sorted(maps.Keys(d.openCalls)) {
		call := d.openCalls[id]
		tools = append(tools, fmt.Sprintf("%s (%s)", call.name, call.input))
	}
	return run.Failf(run.SilentRun, "No output for %s while waiting for the tool %s, so the watchdog ended the run.", limit, strings.Join(tools, ", "))
}
