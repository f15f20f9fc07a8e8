package runner

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"time"

	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/host/runenv"
)

// Close ends all that is left of a run on this host, and saves its work. An agent that is still running is ended with the
// given cause. Close can be repeated, and does nothing for a run that has been finalized or taken from this host.
//
// suspect is called with each subagent that may have no workflow left to close it.
func (rn *Runner) Close(ctx context.Context, runID string, cause run.Ending, suspect func(runID string)) error {
	r, err := rn.db.Run(ctx, runID)
	if err != nil {
		return fmt.Errorf("read the run to close: %w", err)
	}
	if !r.May(run.OpActOnHost) {
		return nil
	}
	if r.Ending == nil {
		if err := rn.interrupt(ctx, r, cause); err != nil {
			return fmt.Errorf("tell the agent to stop: %w", err)
		}
	}
	if err := rn.awaitExit(ctx, runID); err != nil {
		return fmt.Errorf("wait for the agent to exit: %w", err)
	}
	if err := rn.scrubHome(ctx, r); err != nil {
		slog.Warn("secrets may be left in an agent's home", "run", runID, "error", err)
	}
	if err := rn.folderOf(runID).clear(); err != nil {
		slog.Warn("a run's folder could not be cleared", "run", runID, "error", err)
	}
	if err := rn.environments.EndServices(r); err != nil {
		slog.Warn("the files of a run's services could not be cleared", "run", runID, "error", err)
	}
	if err := rn.forge.Revoke(ctx, runID); err != nil {
		slog.Warn("a run's GitHub tokens are left for the next sweep", "run", runID, "error", err)
	}
	if err := rn.runs.Dismiss(ctx, r, suspect); err != nil {
		return fmt.Errorf("end the run's subagents: %w", err)
	}
	if r.Subagent() {
		return nil // Its work is saved with its parent's.
	}
	if err := rn.checkAtClose(ctx, runID); err != nil {
		return err
	}
	return rn.spaces.Save(ctx, r)
}

// interrupt records in a run why it must end, and wakes its driver, which then stops the agent. A reason that the run already has is kept.
func (rn *Runner) interrupt(ctx context.Context, r run.Run, cause run.Ending) error {
	if !cause.Interrupted() {
		cause.Failure = run.Failf(run.Unknown, "The run's workflow closed it before the agent had finished.")
	}
	return runs.Interrupt(ctx, rn.db, r.ID, cause)
}

// scrubHome masks a run's secrets in its agent's home.
func (rn *Runner) scrubHome(ctx context.Context, r run.Run) error {
	b, err := readBrief(rn.folderOf(r.ID))
	if errors.Is(err, fs.ErrNotExist) {
		return nil // The run was never launched, or an earlier Close has done this.
	}
	if err != nil || len(b.Environment.Secrets) == 0 {
		return err
	}
	found, err := rn.keys.Secrets(ctx, rn.db.Reader, r, nil)
	if err != nil {
		return err
	}
	return runenv.Scrub(b.Policy.Home, r.CreatedAt.Add(-time.Second), runenv.Values(found, b.Environment.Secrets, false))
}
