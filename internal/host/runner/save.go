package runner

import (
	"context"
	"errors"
	"log/slog"
	"reflect"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/dispatch/dispatch/internal/control/metrics"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/background"
	"github.com/dispatch/dispatch/internal/platform/durable"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/worktree"
)

// dispatchAuthor signs the commits that hold uncommitted work which is no agent's.
var dispatchAuthor = worktree.Credit{Author: run.GitIdentity{Name: "Dispatch", Email: "dispatch@agents.control-center.local"}}

func creditOf(r run.Run) worktree.Credit {
	return worktree.Credit{Author: r.Terms.Author, CoAuthor: r.Terms.CoAuthor}
}

// saver is Save or SaveInterim of the worktree manager.
type saver func(ctx context.Context, spaceID, id string, credit worktree.Credit) ([]run.Work, error)

func (h *Runner) saveTrees(ctx context.Context, save saver, spaceID, id string, credit worktree.Credit) ([]run.Work, error) {
	if h.NoBox != nil {
		return nil, h.NoBox
	}
	var work []run.Work
	err := durable.RetryWhileFull(ctx, func() (err error) {
		work, err = save(ctx, spaceID, id, credit)
		return err
	})
	if durable.IsDiskFull(err) {
		h.savesOwed.Store(true)
	}
	return work, err
}

// Save stores what is in the space as the run's work. A failure to save goes into the run's log, and is no error here.
func (h *Runner) Save(ctx context.Context, r run.Run) error {
	if r.Host == "" { // it never got the worktrees
		return nil
	}
	defer metrics.Save.Time()()
	work, failure := h.saveTrees(ctx, h.Trees.Save, r.SpaceID, r.ID, creditOf(r))
	var parcel run.WorkArchive
	var unshared error
	if failure == nil {
		parcel, unshared = h.wrap(ctx, r.ID)
	}
	return h.DB.Write(ctx, func(tx *store.Tx) error {
		space, err := tx.LockSpace(ctx, r.SpaceID)
		if err != nil {
			return err
		}
		r, err := tx.LockRun(ctx, r.ID)
		if err != nil || r.HostLost {
			return err
		}
		if events := leftOutEvents(work); len(events) > 0 && !r.Closed() && r.SavedAs != r.ID {
			if err := tx.Append(ctx, r.ID, events...); err != nil {
				return err
			}
		}
		if r.Repos, r.SaveError, r.SavedAs, r.ArchiveID = work, "", r.ID, ""; failure != nil {
			r.SaveError = run.Headline(failure.Error(), 500)
		}
		if parcel.ID != "" && h.has(space) {
			r.ArchiveID, err = parcel.ID, tx.PutArchive(ctx, space.ID, parcel, false)
		} else if unshared != nil && !r.Closed() {
			err = tx.Append(ctx, r.ID, run.Debug(run.CodeGuard, "the work is saved on the host %s alone, and the space stays there: %v", h.Host, unshared))
		}
		if err != nil {
			return err
		}
		return tx.PutRun(ctx, r)
	})
}

// has reports whether this host's files of a space are the latest. One that has been replaced must not pass its own off as such.
func (h *Runner) has(space run.Space) bool {
	return space.Host == h.Host && !space.Moved && !space.Purged
}

// wrap returns the parcel of a save, or a zero one if no other host could use it.
func (h *Runner) wrap(ctx context.Context, id string) (run.WorkArchive, error) {
	if !h.DB.Shared() {
		return run.WorkArchive{}, nil
	}
	parcel, err := h.Trees.Export(ctx, id)
	if err != nil {
		slog.Warn("saved work stays on this host alone", "save", id, "error", err)
		return run.WorkArchive{}, err
	}
	return parcel, nil
}

// Checkpoint saves a space as it stands, as the state from which it would be rebuilt. What a person has changed since the space's
// last run ended becomes an edit of that run, where diff and fetch find it.
func (h *Runner) Checkpoint(ctx context.Context, spaceID string) error {
	return h.checkpoint(ctx, h.Trees.Save, spaceID, dispatchAuthor, nil, note)
}

// noter records a checkpoint in the last run of its space, and reports whether that is for good.
type noter func(last *run.Run, save run.Edit) bool

// checkpoint does no more than save if the work is as known.
func (h *Runner) checkpoint(ctx context.Context, saveWith saver, spaceID string, credit worktree.Credit, known []run.Work, note noter) (err error) {
	save, named := run.Edit{SavedAs: uuid.NewString(), Time: time.Now().UTC()}, false
	defer func() {
		if !named {
			h.Trees.Forget(save.SavedAs)
		}
	}()
	if save.Repos, err = h.saveTrees(ctx, saveWith, spaceID, save.SavedAs, credit); err != nil || reflect.DeepEqual(save.Repos, known) {
		return err
	}
	parcel, _ := h.wrap(ctx, save.SavedAs) // it is saved here all the same
	save.ArchiveID = parcel.ID
	return h.DB.Write(ctx, func(tx *store.Tx) error {
		space, err := tx.LockSpace(ctx, spaceID)
		if err != nil || !h.has(space) {
			return err
		}
		last, found, err := tx.LastProvisioned(ctx, spaceID)
		if found {
			last, err = tx.LockRun(ctx, last.ID)
		}
		if err != nil || !found || (last.HostLost && !last.Closed()) {
			return err
		}
		// The parcel and the run's note of it are one transaction, so that a run never names one that has been replaced.
		named = note(&last, save)
		if parcel.ID != "" {
			err = tx.PutArchive(ctx, spaceID, parcel, !named)
		}
		return errors.Join(err, tx.PutRun(ctx, last))
	})
}

// note is the noter of a live run's work, and of a person's edits.
func note(last *run.Run, save run.Edit) bool {
	switch live := !last.Closed() && last.SavedAs != last.ID; {
	case live && save.ArchiveID != "":
		last.Repos, last.SavedAs, last.ArchiveID = save.Repos, save.SavedAs, save.ArchiveID
	case !live && slices.ContainsFunc(save.Repos, run.Work.Changed) &&
		!reflect.DeepEqual(save.Repos, last.Latest().Repos) && !reflect.DeepEqual(save.Repos, last.Refreshed):
		save.Anew = last.Refreshed != nil
		last.Edits = append(last.Edits, save)
		return true
	}
	return false
}

// noteRefresh is the noter of trees that were just made anew. They may hold a checkout's uncommitted changes.
func noteRefresh(last *run.Run, save run.Edit) bool {
	last.Refreshed = save.Repos
	return false
}

// saveAtIntervals starts to share a live run's work whenever it has changed, so that little is lost with this host.
// A save that meets the agent in the middle of a change may fail. The next one makes up for it.
func (h *Runner) saveAtIntervals(ctx context.Context, runID string) (stop func()) {
	if !h.DB.Shared() || h.SaveInterval <= 0 {
		return func() {}
	}
	return background.Loop{
		Name:       "sharing the work of the live run " + runID,
		FirstDelay: h.SaveInterval,
		Interval:   h.SaveInterval,
		Step: func(ctx context.Context) error {
			r, err := h.DB.Run(ctx, runID)
			if err != nil {
				return err
			}
			if r.Status != run.Running || r.Subagent() || r.ReadOnly() {
				return nil
			}
			return h.checkpoint(ctx, h.Trees.SaveInterim, r.SpaceID, creditOf(r), r.Repos, note)
		},
	}.Start(ctx)
}
