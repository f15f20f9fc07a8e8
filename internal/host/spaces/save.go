package spaces

import (
	"context"
	"fmt"
	"strings"

	"github.com/google/uuid"

	"github.com/dispatch/dispatch/internal/control/metrics"
	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/durable"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/worktree"
)

// dispatchCredit is the author of the commits that hold uncommitted changes which no agent made.
var dispatchCredit = worktree.Credit{Author: run.GitIdentity{Name: "Dispatch", Email: "dispatch@agents.control-center.local"}}

// creditOf returns the author of the commit that holds a run's uncommitted changes.
func creditOf(r run.Run) worktree.Credit {
	return worktree.Credit{Author: r.Terms.Author, CoAuthor: r.Terms.CoAuthor}
}

// saveResult is how the save at the end of a run went.
type saveResult struct {
	work []run.Work
	// saveErr is why nothing could be saved.
	saveErr error
	// archive is the same work in the form that other hosts can use. Its ID is empty if there is none.
	archive run.WorkArchive
	// archiveErr is why work that was saved on this host could not be archived.
	archiveErr error
}

// Save stores what is in a run's space as that run's work. If the files cannot be saved, the reason goes into the run's
// SaveError, and Save still returns nil. It returns an error only if it cannot record the result.
func (m *Manager) Save(ctx context.Context, r run.Run) error {
	if !r.WasProvisioned() {
		return nil // Nothing in the space is its work.
	}
	defer metrics.Save.Time()()
	var result saveResult
	result.work, result.saveErr = m.saveTrees(ctx, m.trees.Save, r.SpaceID, r.ID, creditOf(r))
	if result.saveErr == nil {
		result.archive, result.archiveErr = m.exportArchive(ctx, r.ID)
	}
	err := m.db.Write(ctx, func(tx *store.Tx) error { return m.recordSave(ctx, tx, r.SpaceID, r.ID, result) })
	if err != nil {
		return fmt.Errorf("record the saved work of run %s: %w", run.ShortID(r.ID), err)
	}
	return nil
}

// Snapshot saves a live run's space as it stands, and returns that work without recording it. If nothing changes, Save finds the same commits.
func (m *Manager) Snapshot(ctx context.Context, r run.Run) ([]run.Work, error) {
	saveID := uuid.NewString()
	defer m.trees.Forget(saveID)
	return m.saveTrees(ctx, m.trees.SaveInterim, r.SpaceID, saveID, creditOf(r))
}

// recordSave stores the result of a save in its run, unless other hosts have given this one up for lost meanwhile.
func (m *Manager) recordSave(ctx context.Context, tx *store.Tx, spaceID, runID string, result saveResult) error {
	space, err := tx.LockSpace(ctx, spaceID)
	if err != nil {
		return err
	}
	r, err := tx.LockRun(ctx, runID)
	if err != nil {
		return err
	}
	if r.HostLost {
		return nil
	}
	firstSave := !r.Closed() && !r.WorkSaved()
	if leftOut := run.LeftOutLines(result.work, run.MaxOmissions); firstSave && len(leftOut) > 0 {
		event := run.Debug(run.CodeGuard, "left out of the saved work, and still in the space:\n%s", strings.Join(leftOut, "\n"))
		if err := tx.Append(ctx, r.ID, event); err != nil {
			return err
		}
	}

	archiveID := ""
	switch {
	case result.archive.ID != "" && m.hasLatestFiles(space):
		archiveID = result.archive.ID
		if err := tx.PutArchive(ctx, space.ID, result.archive, false); err != nil {
			return err
		}
	case result.archiveErr != nil && !r.Closed():
		event := run.Debug(run.CodeGuard, "the work is saved on the host %s alone, and the space stays there: %v", m.host.Name, result.archiveErr)
		if err := tx.Append(ctx, r.ID, event); err != nil {
			return err
		}
	}
	return runs.RecordSave(ctx, tx, r, result.work, archiveID, result.saveErr)
}

// saveFunc is the worktree manager's Save or SaveInterim.
type saveFunc func(ctx context.Context, spaceID, saveID string, credit worktree.Credit) ([]run.Work, error)

// saveTrees saves a space's worktrees under saveID. On a full disk it tries for a little while, and then leaves the save to RetryFailedSaves.
func (m *Manager) saveTrees(ctx context.Context, save saveFunc, spaceID, saveID string, credit worktree.Credit) ([]run.Work, error) {
	if m.host.SandboxErr != nil {
		return nil, m.host.SandboxErr
	}
	var work []run.Work
	err := durable.RetryWhileFull(ctx, func() (err error) {
		work, err = save(ctx, spaceID, saveID, credit)
		return err
	})
	if durable.IsDiskFull(err) {
		m.retryDue.Store(true)
	}
	return work, err
}
