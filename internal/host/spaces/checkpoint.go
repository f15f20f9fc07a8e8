package spaces

import (
	"context"
	"fmt"
	"reflect"
	"time"

	"github.com/google/uuid"

	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/background"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/worktree"
)

// Checkpoint saves a space as it stands, so that it can be rebuilt in this state. What a person has changed since the space's
// last run ended becomes an edit of that run, where `dispatch diff` and `dispatch fetch` find it.
func (m *Manager) Checkpoint(ctx context.Context, spaceID string) error {
	return m.checkpoint(ctx, checkpoint{spaceID: spaceID, save: m.trees.Save, credit: dispatchCredit})
}

// CheckpointAll is Checkpoint for a caller that is about to drop the space's worktrees. It also fails if the save had to leave any file out.
func (m *Manager) CheckpointAll(ctx context.Context, spaceID string) error {
	if err := m.Checkpoint(ctx, spaceID); err != nil {
		return err
	}
	work, err := m.trees.LastSaved(spaceID)
	if err != nil {
		return fmt.Errorf("read the space's last save: %w", err)
	}
	return run.LeftOutError(work)
}

// ShareLiveWork starts to checkpoint a live run's work at intervals, so that little is lost if this host is. That goes on until
// ctx ends or stop is called. It does nothing if no other host can share the database.
//
// A save may fail because it meets the agent in the middle of a change. The next one makes up for it.
func (m *Manager) ShareLiveWork(ctx context.Context, runID string) (stop func()) {
	if !m.db.Shared() || m.saveInterval <= 0 {
		return func() {}
	}
	return background.Loop{
		Name:       "sharing the work of the live run " + runID,
		FirstDelay: m.saveInterval,
		Interval:   m.saveInterval,
		Step:       func(ctx context.Context) error { return m.checkpointLiveRun(ctx, runID) },
	}.Start(ctx)
}

func (m *Manager) checkpointLiveRun(ctx context.Context, runID string) error {
	r, err := m.db.Run(ctx, runID)
	if err != nil {
		return fmt.Errorf("read the run: %w", err)
	}
	if r.Status != run.Running || r.Subagent() || r.ReadOnly() {
		return nil
	}
	return m.checkpoint(ctx, checkpoint{spaceID: r.SpaceID, save: m.trees.SaveInterim, credit: creditOf(r), known: r.Repos})
}

// checkpoint describes a save that is made at some other time than the end of a run.
type checkpoint struct {
	spaceID string
	save    saveFunc
	credit  worktree.Credit
	// known is the work that the database has already. If the save finds the same, nothing is recorded.
	known []run.Work
	// refresh is set if the worktrees have just been rebuilt from their sources, so that what they hold is nobody's edit.
	refresh bool
	// sync is set if that has just rebased the work.
	sync *run.Sync
}

// checkpoint saves a space's worktrees, and records that in the space's last run.
func (m *Manager) checkpoint(ctx context.Context, c checkpoint) error {
	save := run.Edit{SavedAs: uuid.NewString(), Time: time.Now().UTC(), Sync: c.sync}
	// A save that becomes an edit is kept. Any other checkpoint is replaced by the next.
	keep := false
	defer func() {
		if !keep {
			m.trees.Forget(save.SavedAs)
		}
	}()
	work, err := m.saveTrees(ctx, c.save, c.spaceID, save.SavedAs, c.credit)
	if err != nil {
		return err
	}
	if reflect.DeepEqual(work, c.known) {
		return nil
	}
	archive, _ := m.exportArchive(ctx, save.SavedAs) // Without an archive, the work is still saved on this host.
	save.Repos = work
	save.ArchiveID = archive.ID

	// The archive and the run's reference to it are stored in one transaction, so a run never refers to an archive that has been replaced.
	err = m.db.Write(ctx, func(tx *store.Tx) error {
		last, found, err := m.lockLastRun(ctx, tx, c.spaceID)
		if err != nil {
			return err
		}
		if !found {
			return nil
		}
		switch {
		case c.refresh:
			err = runs.RecordRefresh(ctx, tx, last, work)
		case c.sync != nil:
			keep, err = runs.RecordSync(ctx, tx, last, save)
		default:
			keep, err = runs.RecordCheckpoint(ctx, tx, last, save)
		}
		if err != nil {
			return err
		}
		if archive.ID == "" {
			return nil
		}
		return tx.PutArchive(ctx, c.spaceID, archive, !keep)
	})
	if err != nil {
		return fmt.Errorf("record the space's checkpoint: %w", err)
	}
	return nil
}

// lockLastRun locks a space and the last run that was provisioned in it. found is false if there is no such run,
// or if this host may no longer record work in it, because the space has moved or the host was given up for lost.
func (m *Manager) lockLastRun(ctx context.Context, tx *store.Tx, spaceID string) (last run.Run, found bool, err error) {
	space, err := tx.LockSpace(ctx, spaceID)
	if err != nil {
		return last, false, err
	}
	if !m.hasLatestFiles(space) {
		return last, false, nil
	}
	last, found, err = tx.LastProvisioned(ctx, spaceID)
	if err != nil {
		return last, false, err
	}
	if !found {
		return last, false, nil
	}
	last, err = tx.LockRun(ctx, last.ID)
	if err != nil {
		return last, false, err
	}
	beingTakenAway := last.Permission(run.OpActOnHost) == run.RefusedHostLost
	return last, !beingTakenAway, nil
}
