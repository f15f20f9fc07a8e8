package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/host/driver"
	"github.com/dispatch/dispatch/internal/platform/durable"
	"github.com/dispatch/dispatch/internal/platform/retry"
	"github.com/dispatch/dispatch/internal/sandbox/shim"
	"github.com/dispatch/dispatch/internal/sandbox/shim/journal"
	"github.com/dispatch/dispatch/internal/store"
)

// attachment is the one goroutine of this server that launches and drives a run's agent.
// It belongs to the server and not to an activity, so an outage of Temporal does not disturb the agent.
type attachment struct {
	*Runner
	runID  string
	pulses chan driver.Pulse
	done   chan struct{}
	err    error

	// The exits outlast a driver that lost the database, so that model replies in flight are not cut.
	exits *exits
	// live is set once the agent has been started.
	live atomic.Pointer[liveAgent]
}

func (h *Runner) attach(runID string) *attachment {
	h.mu.Lock()
	defer h.mu.Unlock()
	if a := h.attachments[runID]; a != nil {
		return a
	}
	a := &attachment{Runner: h, runID: runID, pulses: make(chan driver.Pulse, 1), done: make(chan struct{})}
	if a.err = h.life.Err(); a.err != nil {
		close(a.done)
		return a
	}
	h.attachments[runID] = a
	h.tasks.Go(func() {
		stopSaving := h.saveAtIntervals(h.life, runID)
		a.err = a.supervise(h.life)
		stopSaving()
		if a.exits != nil {
			a.err = errors.Join(a.err, a.exits.close())
		}
		h.mu.Lock()
		delete(h.attachments, runID)
		h.mu.Unlock()
		close(a.done)
	})
	return a
}

// supervise returns nil once the run has its Ending and no process.
func (a *attachment) supervise(ctx context.Context) error {
	reported := ""
	return retry.Policy{
		Delay:     store.RetryInterval,
		Retryable: func(err error) bool { return ctx.Err() == nil && !errors.Is(err, shim.ErrFenced) },
		OnRetry: func(err error, _ int, _ time.Duration) {
			if err.Error() != reported {
				reported = err.Error()
				slog.Warn("detached from an agent; it waits while we try again", "run", a.runID, "error", err)
			}
		},
	}.Do(ctx, func() error { return a.superviseOnce(ctx) })
}

// superviseOnce follows the agent until the run ends or the connection fails. It carries out any halt that falls due meanwhile.
func (a *attachment) superviseOnce(ctx context.Context) error {
	for {
		var err error
		if a.haltDue() {
			err = a.carryOutHalt(ctx)
		}
		if err == nil {
			err = a.try(ctx)
		}
		if errors.Is(err, context.Canceled) && ctx.Err() == nil && a.haltDue() {
			continue
		}
		if failure, ok := errors.AsType[*run.Failure](err); ok {
			return a.abandon(ctx, run.Ending{Failure: failure})
		}
		return err
	}
}

// try returns a *run.Failure when the run cannot go on, and any other error when it may later.
func (a *attachment) try(ctx context.Context) error {
	r, err := a.DB.Run(ctx, a.runID)
	if err != nil {
		return err
	}
	r, err = a.endIfPowerWasCut(ctx, r)
	if err != nil || (r.Ending != nil && !r.Closed() && !r.HostLost) {
		return err
	}
	f := a.folder(r.ID)
	started := shim.Started(f.shim())
	switch {
	case r.Closed() || r.HostLost:
		if started {
			_, err = outlive(ctx, f.shim(), kill, io.Discard)
		}
		return cmp.Or(err, f.clear())
	case !started && (r.StoppedBy != "" || r.Cutoff != nil):
		return a.abandon(ctx, run.Ending{StoppedBy: r.StoppedBy, Failure: r.Cutoff})
	case !started && r.Status == run.Running:
		return run.Failf(run.ProcessLost, "The agent's process and its journal are gone: the host must have restarted.")
	}
	key, source, err := a.Keys.Resolve(ctx, a.DB.Reader, r)
	if err != nil {
		return failing(run.Unknown, err)
	}
	b, err := a.briefing(ctx, r, key, started)
	if err != nil {
		return err
	}
	if a.exits == nil {
		if a.exits, err = a.openExits(ctx, r, b, key, source); err != nil {
			return launchFailure(ctx, err)
		}
	}
	if !started {
		if err := a.spawn(ctx, r, b); err != nil {
			return launchFailure(ctx, err)
		}
	}
	a.expose(r, b, started)
	ctx, cancel := a.untilHalted(ctx)
	defer cancel()
	return a.drive(ctx, r, b)
}

func (a *attachment) drive(ctx context.Context, r run.Run, b brief) error {
	conn, err := shim.Attach(a.folder(r.ID).shim())
	if err != nil {
		return err
	}
	defer conn.Close()
	return driver.Drive(ctx, driver.Config{
		DB: a.DB, RunID: r.ID, Conn: conn, Codec: a.Adapters[r.Adapter].Codec(b.Launch),
		Opening: b.Opening, Session: b.Session, SteersMidTurn: b.SteersMidTurn, Guard: a.exits.guard, Holding: a.exits.ledger.Holding,
		OutputLimit: a.Limits.For(r).Output,
		Beat: func(pulse driver.Pulse) {
			select {
			case a.pulses <- pulse:
			default:
			}
		},
	})
}

// abandon kills an agent that cannot be driven, if there is one, and records why.
func (a *attachment) abandon(ctx context.Context, ending run.Ending) error {
	if dir := a.folder(a.runID).shim(); shim.Started(dir) {
		if _, err := outlive(ctx, dir, kill, io.Discard); err != nil {
			return err
		}
	}
	_, err := a.DB.UpdateRun(ctx, a.runID, func(r *run.Run) { r.Ending = &ending })
	return err
}

func kill(conn *shim.Conn) error { return conn.Stop(0) }

// outlive gives a shim an order, and returns once its process has ended. That of a shim which died has the code -1.
func outlive(ctx context.Context, dir string, order func(*shim.Conn) error, output io.Writer) (journal.Exit, error) {
	conn, err := shim.Attach(dir)
	if err != nil {
		return journal.Exit{}, err
	}
	defer conn.Close()
	for err = order(conn); err == nil; {
		var record journal.Record
		var ok bool
		switch record, ok, err = conn.Next(); {
		case errors.Is(err, shim.ErrLost):
			return journal.Exit{Code: -1}, nil
		case record.Kind == journal.KindExit:
			return *record.Exit, nil
		case record.Kind == journal.KindStdout || record.Kind == journal.KindStderr:
			_, err = fmt.Fprintf(output, "%s\n", record.Data)
		case record.Kind == journal.KindLimit && record.Limit.Fatal:
			_, err = fmt.Fprintln(output, record.Limit.Text)
		case !ok && err == nil:
			select {
			case <-conn.Wake():
			case <-ctx.Done():
			}
		}
		err = cmp.Or(err, ctx.Err())
	}
	return journal.Exit{}, err
}

// failing turns a mistake of the user's into the run's failure. Other errors stay as they are.
func failing(family run.Family, err error) error {
	if invalid, ok := errors.AsType[*run.InvalidError](err); ok {
		return run.Failf(family, "%s", invalid.Message)
	}
	return err
}

// launchFailure makes an error of this host final, unless the server is merely stopping, or the disk is full for now.
func launchFailure(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if durable.IsDiskFull(err) {
		return err
	}
	return run.Failf(run.SandboxInfrastructure, "The agent could not be launched: %v", err)
}
