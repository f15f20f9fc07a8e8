package runner

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/host/diskwatch"
	"github.com/dispatch/dispatch/internal/sandbox/shim"
)

// killSwitch lets the disk watcher have an agent killed. An ordinary stop is first written to the database and the journal,
// which cannot work on a full disk. A kill goes the other way round: the agent dies first, and the cause is recorded afterwards.
type killSwitch struct {
	// requested ends when a kill is asked for, with the run's *run.Failure as its cause.
	requested context.Context
	request   context.CancelCauseFunc
	// killed is closed once the agent has been killed.
	killed chan struct{}
	// recorded is set once the cause is in the database. Only the attachment's goroutine uses it.
	recorded bool
}

func newKillSwitch() *killSwitch {
	requested, request := context.WithCancelCause(context.Background())
	return &killSwitch{requested: requested, request: request, killed: make(chan struct{})}
}

// pending reports whether a kill has been asked for, and has yet to be carried out and recorded.
func (k *killSwitch) pending() bool {
	return k.requested.Err() != nil && !k.recorded
}

// untilKillRequested returns a context that also ends when a kill is asked for. A kill that has been carried out does not end it,
// since a driver must then read the rest of the journal.
func (a *attachment) untilKillRequested(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	if a.kill.recorded {
		return ctx, cancel
	}
	stop := context.AfterFunc(a.kill.requested, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}

// carryOutKill kills the agent, and then records why. The next driver reads the journal to its end, and ends the run with that cause.
func (a *attachment) carryOutKill(ctx context.Context) error {
	select {
	case <-a.kill.killed: // An earlier call killed the agent, and then failed to record the cause.
	default:
		if err := killWithoutWaiting(a.folder.shim()); err != nil {
			return fmt.Errorf("kill the agent: %w", err)
		}
		close(a.kill.killed)
	}
	cause, _ := errors.AsType[*run.Failure](context.Cause(a.kill.requested))
	if err := runs.RecordKilledForDisk(ctx, a.runner.db, a.runID, cause); err != nil {
		return fmt.Errorf("record why the agent was killed: %w", err)
	}
	a.kill.recorded = true
	return nil
}

// killWithoutWaiting kills a shim's process, but does not wait for the journal to record the exit, which a full disk would hold up.
// It only gives the processes a moment to die.
func killWithoutWaiting(shimDir string) error {
	conn, err := shim.Attach(shimDir)
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := conn.Stop(0); err != nil {
		return err
	}
	time.Sleep(diskwatch.PollInterval / 2)
	return nil
}
