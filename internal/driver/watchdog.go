package driver

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dispatch/dispatch/internal/approval"
	"github.com/dispatch/dispatch/internal/run"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/transcript"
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
	quiet, age time.Duration
	// heard is state.outputs at the last tick.
	heard int
	pulse Pulse
}

func newCall(e run.Event) *call {
	const maxTimeout = 24 * time.Hour
	timeout := time.Duration(min(e.TimeoutMillis, maxTimeout.Milliseconds())) * time.Millisecond
	return &call{name: run.Headline(e.Name, 100), input: transcript.Describe(e.Arguments, 80), timeout: timeout}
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
	switch {
	case d.pid == 0:
		return nil
	case d.heard != d.outputs && d.finish == nil: // output does not stretch the grace of an agent that has finished
		d.heard, d.quiet = d.outputs, 0
	case d.finish != nil || d.waitingFor() == "":
		d.quiet += d.tickInterval()
	}
	d.age += d.tickInterval()
	if len(d.approvals) == 0 || time.Now().Before(d.approvals[0].ExpiresAt) {
		return nil
	}
	return d.DB.Write(ctx, func(tx *store.Tx) error {
		r, err := tx.LockRun(ctx, d.RunID)
		if err != nil {
			return err
		}
		return approval.Expire(ctx, tx, r, time.Now(), "nobody answered within an hour")
	})
}

// silence is the time since the last output, and how long it may last.
func (d *driver) silence() (quiet, limit time.Duration) {
	limit = time.Duration(d.run.Terms.Silence)
	for _, call := range d.calls {
		if call.timeout > 0 {
			limit = max(limit, call.timeout+timeoutMargin)
		}
	}
	if d.heard != d.outputs {
		return 0, limit
	}
	return d.quiet, limit
}

// overdue returns the failure of an agent that has been silent for too long.
func (d *driver) overdue() *run.Failure {
	quiet, limit := d.silence()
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
