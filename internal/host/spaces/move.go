package spaces

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"

	"github.com/dispatch/dispatch/internal/control/history"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/worktree"
)

// hasLatestFiles reports whether this host's files of a space are the current ones.
// A host from which the space has moved away must not store its stale files as the space's work.
func (m *Manager) hasLatestFiles(space run.Space) bool {
	return space.Host == m.host.Name && !space.Moved && !space.Purged
}

// exportArchive packs a save into an archive that other hosts can use.
// It returns the zero archive if the database is one that no other host can share.
func (m *Manager) exportArchive(ctx context.Context, saveID string) (run.WorkArchive, error) {
	if !m.db.Shared() {
		return run.WorkArchive{}, nil
	}
	archive, err := m.trees.Export(ctx, saveID)
	if err != nil {
		slog.Warn("saved work stays on this host alone", "save", saveID, "error", err)
		return run.WorkArchive{}, err
	}
	return archive, nil
}

// moveIn prepares this host to build a space that has just moved here: it replaces whatever it has of the space with the latest
// archive. If the last run's work is not in that archive, it returns a note that tells the agent so.
func (m *Manager) moveIn(ctx context.Context, trees *worktree.Manager, space run.Space) (note string, err error) {
	if !m.db.Shared() || !space.Moved {
		return "", nil
	}
	last, found, err := m.db.LastProvisioned(ctx, space.ID)
	if err != nil {
		return "", fmt.Errorf("read the space's last run: %w", err)
	}
	if err := m.restoreLatestArchive(ctx, trees, space.ID); err != nil {
		return "", err
	}
	if found && last.HostLost {
		if moved, err := m.moveInLastStep(ctx, trees, last); moved || err != nil {
			return "", err
		}
	}
	archived := last.Latest().ArchiveID != ""
	lostBeforeAnySave := last.HostLost && len(last.Repos) == 0
	if !found || archived || lostBeforeAnySave {
		return "", nil
	}
	return fmt.Sprintf("This space has moved from the host %s, and the work of run %s could not come along: the worktrees may lack it. "+
		"Tell the user, who can get it with `dispatch fetch` on that host.", last.Host, run.ShortID(last.ID)), nil
}

// restoreLatestArchive makes a space's latest archive the state from which this host rebuilds it.
// If there is none, it only removes the stale folder that the host may have.
func (m *Manager) restoreLatestArchive(ctx context.Context, trees *worktree.Manager, spaceID string) error {
	archive, err := m.db.LatestArchive(ctx, spaceID)
	if errors.Is(err, store.ErrNotFound) {
		return trees.Remove(spaceID)
	}
	if err != nil {
		return fmt.Errorf("read the space's latest archive: %w", err)
	}
	return trees.MoveIn(ctx, archive)
}

// CompleteMove records that a space which was moving, or looking for a host that can reach its repos, is now built on this host.
// space is the space as it was read before the build.
func (m *Manager) CompleteMove(ctx context.Context, tx *store.Tx, space run.Space) error {
	if !space.Moved && len(space.UnreachableFrom) == 0 {
		return nil
	}
	current, err := tx.LockSpace(ctx, space.ID)
	if err != nil {
		return err
	}
	if current.Host != m.host.Name {
		return nil
	}
	current.Moved = false
	current.UnreachableFrom = nil
	return tx.PutSpace(ctx, current)
}

// importWork makes sure that this host has the saved work of the given runs, and returns the ids under which that work is saved.
func (m *Manager) importWork(ctx context.Context, trees *worktree.Manager, runIDs []string) (saveIDs []string, err error) {
	for _, runID := range runIDs {
		r, err := m.db.Run(ctx, runID)
		if err != nil {
			return nil, fmt.Errorf("read a run whose work is to be merged: %w", err)
		}
		space, err := m.db.Space(ctx, r.SpaceID)
		if err != nil {
			return nil, fmt.Errorf("read the space of run %s: %w", run.ShortID(runID), err)
		}
		// Purged work cannot be imported. That is no error here, since a space that has merged it already does not need it again.
		if r.InArchive(m.host.Name) && !space.Purged {
			archive, err := m.archiveOf(ctx, r)
			if err != nil {
				return nil, err
			}
			if err := trees.Import(ctx, *archive, r.SavedAs); err != nil {
				return nil, err
			}
		}
		saveIDs = append(saveIDs, cmp.Or(r.SavedAs, r.ID))
	}
	return saveIDs, nil
}

// moveInLastStep brings a space whose host was lost to its last checkpoint, unless the run's shared work is newer.
func (m *Manager) moveInLastStep(ctx context.Context, trees *worktree.Manager, lost run.Run) (moved bool, err error) {
	runID, found, err := m.db.LastCheckpointed(ctx, lost.SpaceID)
	if err != nil || !found {
		return false, err
	}
	last, err := history.CheckpointAt(ctx, m.db.Reader, run.ForkPoint{Run: runID, Step: math.MaxInt})
	if err != nil {
		return false, err
	}
	if lost.WorkSaved() || last.Problem != "" || last.Time.Before(lost.CreatedAt) || last.Time.Before(lost.SharedAt) {
		return false, nil
	}
	chain, err := m.db.CheckpointChain(ctx, runID, last.Seq)
	if err != nil {
		return false, err
	}
	return true, trees.MoveInCheckpoint(ctx, chain)
}
