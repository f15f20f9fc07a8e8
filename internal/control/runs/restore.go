package runs

import (
	"context"
	"fmt"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

// LoseWorktrees is called after a backup has been restored, which brings back each space's saved work but not its worktrees.
// Every open run that needs its worktree ends with the given failure, and all agents start fresh sessions.
func LoseWorktrees(ctx context.Context, tx *store.Tx, failure *run.Failure) error {
	open, err := tx.OpenRuns(ctx)
	if err != nil {
		return err
	}
	for _, r := range open {
		workIsSaved := r.Ending != nil && len(r.Repos) > 0
		if !r.WasProvisioned() || workIsSaved {
			continue
		}
		if _, err := tx.UpdateRun(ctx, r.ID, func(r *run.Run) { r.Exit(run.Ending{Failure: failure}) }); err != nil {
			return fmt.Errorf("fail run %s: %w", run.ShortID(r.ID), err)
		}
	}
	return tx.ForgetAllSessions(ctx)
}
