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
	// timeoutMargin lets a tool report its own declared timeout before the watchdog fires.
	timeoutMargin = 5 * time.Second
)

// watchdog measures silence in ticks, not by the wall clock, so time does not pass
// for it while the host sleeps, the server is away or the run is kept waiting.
type watchdog struct {
	// outputs counts the agent's signs of life.
	outputs    int
	lastOutput time.Time
	// counted is the silence as of the last tick, and saved the last one that was journalled.
	counted, saved silence
	// age is how long this driver has known the agent.
	age time.Duration
}

// silence is how long the agent has been quiet since its output of that number.
type silence struct {
	Outputs int           `json:"outputs"`
	Quiet   time.Duration `json:"quiet"`
}

func (d *driver) tickInterval() time.Duration {
	return min(time.Second, time.Duration(d.run.Terms.Silence)/10)
}

// nextTick is on a beat that all drivers share, so that a server with many quiet runs wakes once for all of them.
func (d *driver) nextTick() time.Duration {
	interval := d.tickInterval()
	return interval - time.Since(epoch)%interval
}

var epoch = time.Now()

func (d *driver) tick(ctx context.Context) error {
	if pulse := (Pulse{Seq: d.stored.Seq, LastOutput: d.lastOutput}); pulse != d.pulse {
		d.pulse = pulse
		d.Beat(pulse)
	}
	if d.pid == 0 {
		return nil
	}
	d.age += d.tickInterval()
	switch {
	case d.finish != nil: // output does not stretch the grace of an agent that has finished
		d.counted.Quiet += d.tickInterval()
	case d.counted.Outputs != d.outputs:
		d.counted = silence{Outputs: d.outputs}
		d.saved = d.counted
	case d.waitingFor() == "":
		d.counted.Quiet += d.tickInterval()
		return d.saveSilence()
	}
	return d.expireApprovals(ctx)
}

// saveSilence journals the count at each tenth of the limit, which is then the most that a restart can add to it.
func (d *driver) saveSilence() error {
	quiet, limit := d.quietFor()
	if quiet-d.saved.Quiet < limit/10 {
		return nil
	}
	d.saved = d.counted
	return d.send(fmt.Sprintf("silence %d %s", d.outputs, quiet), note{Silence: &d.counted}, nil)
}

// quietFor returns the time since the last output, and how long it may last.
func (d *driver) quietFor() (quiet, limit time.Duration) {
	limit = time.Duration(d.run.Terms.Silence)
	for _, call := range d.calls {
		if call.timeout > 0 {
			limit = max(limit, call.timeout+timeoutMargin)
		}
	}
	if d.counted.Outputs != d.outputs {
		return 0, limit
	}
	return d.counted.Quiet, limit
}

// overdue returns the failure of an agent that has been silent for too long.
func (d *driver) overdue() *run.Failure {
	quiet, limit := d.quietFor()
	switch {
	case d.ready == nil && d.age >= handshakeLimit:
		return run.Failf(run.SandboxInfrastructure, "The agent did not get ready within %s.%s", handshakeLimit, d.stderrTail())
	case quiet < limit:
		return nil
	case len(d.calls) == 0:
		return run.Failf(run.SilentRun, "No output for %s, so the watchdog ended the run.%s", limit, d.stderrTail())
	}
	var open []string
	for _, id := range slices.Sorted(maps.Keys(d.calls)) {
		open = append(open, fmt.Sprintf("%s (%s)", d.calls[id].name, d.calls[id].input))
	}
	return run.Failf(run.SilentRun, "No output for %s while waiting for the tool %s, so the watchdog ended the run.", limit, strings.Join(open, ", "))
}
