package store

import (
	"context"

	"github.com/dispatch/dispatch/internal/core/run"
)

// LoseWorktrees records that only saved work is left of every space. Agents start fresh sessions,
// and each open run that had a worktree, and has not saved it, ends with the failure.
func (tx *Tx) LoseWorktrees(ctx context.Context, failure *run.Failure) error {
	open, err := tx.OpenRuns(ctx)
	if err != nil {
		return err
	}
	for _, r := range open {
		if r.Host != "" && (r.Ending == nil || len(r.Repos) == 0) {
			if _, err := tx.UpdateRun(ctx, r.ID, func(r *run.Run) { r.Ending = &run.Ending{Failure: failure} }); err != nil {
				return err
			}
		}
	}
	return tx.exec(ctx, `DELETE FROM sessions`)
}
