package runs

import (
	"context"
	"slices"
	"time"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

// RecordLanding notes in a closed run that its work on one repo has been landed.
func (s *Service) RecordLanding(ctx context.Context, runID string, landing run.Landing) (r run.Run, err error) {
	landing.Branch = run.Headline(landing.Branch, 255)
	landing.Commit = run.Headline(landing.Commit, 64)
	landing.Time = time.Now().UTC()
	err = s.DB.Write(ctx, func(tx *store.Tx) error {
		if r, err = tx.LockRun(ctx, runID); err != nil {
			return err
		}
		if _, saved := run.Heads(r.Latest().Repos)[landing.Repo]; !saved || !r.Closed() {
			return run.Invalidf("run %s has saved no work on a repo %q: `dispatch show %[1]s` names its repos", run.ShortID(runID), run.Headline(landing.Repo, 80))
		}
		r.Landed = slices.DeleteFunc(r.Landed, func(earlier run.Landing) bool { return earlier.Repo == landing.Repo })
		r.Landed = append(r.Landed, landing)
		return tx.PutRun(ctx, r)
	})
	return r, err
}

// findWorkToMerge finds the run whose work a user wants merged into the locked space.
func findWorkToMerge(ctx context.Context, tx SpaceTx, prefix, userID string) (run.Run, error) {
	from, space, err := findVisibleRun(ctx, tx.Reader, tx.Workspace.ID, userID, prefix)
	if err != nil {
		return from, err
	}
	id := run.ShortID(from.ID)
	switch {
	case !from.Closed() || len(from.Repos) == 0 || space.Purged:
		return from, run.Invalidf("run %s has no saved work to merge: `dispatch show %[1]s` says how it stands", id)
	case space.Private && !tx.Space.Private:
		return from, run.Invalidf("run %s is private, and this space is not: first `dispatch space share %s`", id, space.Name)
	}
	return from, nil
}
