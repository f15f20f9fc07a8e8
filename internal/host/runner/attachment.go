package runner

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/host/diskwatch"
	"github.com/dispatch/dispatch/internal/host/driver"
	"github.com/dispatch/dispatch/internal/platform/retry"
	"github.com/dispatch/dispatch/internal/sandbox/shim"
	"github.com/dispatch/dispatch/internal/store"
)

// attachment is the one goroutine of this server that supervises a run's agent, from before its start until after its exit.
//
// It belongs to the server and not to an activity. Launch and Close only wait for it, so an outage of Temporal, which cancels
// activities, does not disturb the agent. What it does follows from the run's row and folder alone: it starts an agent that
// is due, adopts one that is running, and kills one whose run is over.
type attachment struct {
	runner *Runner
	runID  string
	folder runFolder

	// progress carries the driver's reports to whoever is waiting.
	progress chan driver.Progress
	// done is closed when the goroutine ends, and err is then its result.
	done chan struct{}
	err  error

	// gateway is nil until the first attempt to launch. It stays open from one attempt to the next,
	// so that a model's reply in flight is not cut off when the driver loses the database.
	gateway *runGateway
	// watched is the agent as the disk watcher sees it. It is nil until the agent has been started.
	watched atomic.Pointer[diskwatch.Agent]
	// kill is how the disk watcher has the agent killed.
	kill *killSwitch
}

// attach returns a run's attachment, and starts one if the run has none. After Detach, it returns one that has already failed.
func (rn *Runner) attach(runID string) *attachment {
	rn.mu.Lock()
	defer rn.mu.Unlock()
	if a := rn.attachments[runID]; a != nil {
		return a
	}
	a := &attachment{
		runner:   rn,
		runID:    runID,
		folder:   rn.folderOf(runID),
		progress: make(chan driver.Progress, 1),
		done:     make(chan struct{}),
		kill:     newKillSwitch(),
	}
	if err := rn.lifetime.Err(); err != nil {
		a.err = err
		close(a.done)
		return a
	}
	rn.attachments[runID] = a
	rn.tasks.Go(func() {
		a.err = a.run(rn.lifetime)
		rn.mu.Lock()
		delete(rn.attachments, runID)
		rn.mu.Unlock()
		close(a.done)
	})
	return a
}

// awaitExit returns once a run has no process on this host. The caller must have given the run a reason to end,
// such as a stop or a cutoff. The attachment then ends its agent, or does not start one.
func (rn *Runner) awaitExit(ctx context.Context, runID string) error {
	return rn.attach(runID).wait(ctx, func(driver.Progress) {})
}

// wait returns the attachment's result once it has ended, and passes the agent's progress to onProgress until then.
func (a *attachment) wait(ctx context.Context, onProgress func(driver.Progress)) error {
	for {
		select {
		case progress := <-a.progress:
			onProgress(progress)
		case <-a.done:
			return a.err
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// reportProgress never blocks the driver: the report is dropped if the one before has not been read.
func (a *attachment) reportProgress(progress driver.Progress) {
	select {
	case a.progress <- progress:
	default:
	}
}

// run is the attachment's goroutine. It supervises the agent, shares its work with other hosts meanwhile, and closes its gateway at the end.
func (a *attachment) run(ctx context.Context) error {
	stopSharing := a.runner.spaces.ShareLiveWork(ctx, a.runID)
	err := a.supervise(ctx)
	stopSharing()
	if a.gateway != nil {
		err = errors.Join(err, a.gateway.close())
	}
	return err
}

// supervise returns nil once the run has its Ending and no process. It keeps trying through errors that may pass, such as an
// outage of the database, and the agent waits meanwhile. It gives up only when ctx ends, or another server takes the shim over.
func (a *attachment) supervise(ctx context.Context) error {
	var lastLogged string
	policy := retry.Policy{
		Delay:     store.RetryInterval,
		Retryable: func(err error) bool { return ctx.Err() == nil && !errors.Is(err, shim.ErrFenced) },
		OnRetry: func(err error, _ int, _ time.Duration) {
			if err.Error() != lastLogged {
				lastLogged = err.Error()
				slog.Warn("detached from an agent; it waits while we try again", "run", a.runID, "error", err)
			}
		},
	}
	return policy.Do(ctx, func() error {
		err := a.driveOrKill(ctx)
		if failure, ok := errors.AsType[*run.Failure](err); ok {
			return a.endRun(ctx, run.Ending{Failure: failure})
		}
		return err
	})
}

// driveOrKill is launchAndDrive, which it interrupts if the disk watcher asks for the agent to be killed.
// After the kill it drives again, so that the rest of the journal is read.
func (a *attachment) driveOrKill(ctx context.Context) error {
	for {
		if a.kill.pending() {
			if err := a.carryOutKill(ctx); err != nil {
				return err
			}
		}
		err := a.launchAndDrive(ctx)
		interruptedByKill := errors.Is(err, context.Canceled) && ctx.Err() == nil && a.kill.pending()
		if !interruptedByKill {
			return err
		}
	}
}

// endRun ends a run that no driver will bring to an end. It kills the agent, if there is one, and records the Ending.
func (a *attachment) endRun(ctx context.Context, ending run.Ending) error {
	if err := a.killIfStarted(ctx); err != nil {
		return err
	}
	_, err := runs.RecordAbandoned(ctx, a.runner.db, a.runID, ending)
	return err
}

// discardAgent kills the agent of a run that this host may no longer write to, and clears the run's folder.
// The folder is cleared even if the kill fails.
func (a *attachment) discardAgent(ctx context.Context) error {
	killErr := a.killIfStarted(ctx)
	clearErr := a.folder.clear()
	return errors.Join(killErr, clearErr)
}

func (a *attachment) killIfStarted(ctx context.Context) error {
	if !shim.Started(a.folder.shim()) {
		return nil
	}
	if err := shim.KillAndWait(ctx, a.folder.shim()); err != nil {
		return fmt.Errorf("kill the agent: %w", err)
	}
	return nil
}
