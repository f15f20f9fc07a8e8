package runner

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"reflect"
	"time"

	"github.com/google/uuid"

	"github.com/dispatch/dispatch/internal/metrics"
	"github.com/dispatch/dispatch/internal/run"
	"github.com/dispatch/dispatch/internal/store"
)

// save stores what is in a space under an id. On a database that other hosts can use, it goes there too, and shared says so.
// Work that is too large for that is still saved here.
func (h *Runner) save(ctx context.Context, spaceID, id string, author run.GitIdentity, passing bool) (work []run.Work, shared bool, err error) {
	if h.NoBox != nil {
		return nil, false, h.NoBox
	}
	if work, err = h.Trees.Save(ctx, spaceID, id, author); err != nil || !h.DB.Shared() {
		return work, false, err
	}
	parcel, err := h.Trees.Export(ctx, id)
	if err != nil {
		slog.Warn("saved work stays on this host alone", "space", spaceID, "error", err)
		return work, false, nil
	}
	for first := true; first || (err != nil && !passing && ctx.Err() == nil); first = false {
		if !first {
			time.Sleep(store.RetryInterval)
		}
		err = h.DB.Write(ctx, func(tx *store.Tx) error {
			// A host that has been replaced must not pass its stale files off as the latest.
			space, err := tx.LockSpace(ctx, spaceID)
			if shared = err == nil && space.Host == h.Host && !space.Moved; !shared {
				return err
			}
			if err := tx.PutParcel(ctx, spaceID, id, passing, parcel); err != nil || !passing {
				return err
			}
			// This one has replaced the last that a live run saved.
			live, err := tx.Holder(ctx, spaceID)
			if err == nil && live.SavedAs != "" && live.SavedAs != live.ID {
				_, err = tx.UpdateRun(ctx, live.ID, func(r *run.Run) { r.Repos, r.SavedAs = work, id })
			}
			if errors.Is(err, store.ErrNotFound) {
				return nil
			}
			return err
		})
	}
	return work, shared && err == nil, nil
}

// Save stores what is in the space as the run's work. A failure to save goes into the run's log, and is no error here.
func (h *Runner) Save(ctx context.Context, r run.Run) error {
	defer metrics.Save.Time()()
	work, shared, failure := h.save(ctx, r.SpaceID, r.ID, r.Terms.Author, false)
	return h.DB.Write(ctx, func(tx *store.Tx) error {
		r, err := tx.LockRun(ctx, r.ID)
		if err != nil || r.HostLost {
			return err
		}
		if r.Repos, r.SaveError, r.SavedAs, r.Shared = work, "", r.ID, shared; failure != nil {
			r.SaveError = run.Headline(failure.Error(), 500)
		}
		return tx.PutRun(ctx, r)
	})
}

// SaveIdle stores what is in a space that has no run, as the state from which it would be rebuilt.
func (h *Runner) SaveIdle(ctx context.Context, spaceID string) error {
	_, _, err := h.save(ctx, spaceID, uuid.NewString(), snapshotAuthor, true)
	return err
}

// saveAtIntervals shares a live run's work until ctx ends, so that little is lost with this host.
func (h *Runner) saveAtIntervals(ctx context.Context, runID string) {
	for h.DB.Shared() && h.SaveInterval > 0 {
		select {
		case <-time.After(h.SaveInterval):
		case <-ctx.Done():
			return
		}
		// A save that meets the agent in the middle of a change may fail. The next one makes up for it.
		if err := h.saveLive(ctx, runID); err != nil && ctx.Err() == nil {
			slog.Warn("a live run's work could not be shared this time", "run", runID, "error", err)
		}
	}
}

// saveLive shares a run's work if that has changed. The parcel and the run's note of it are one transaction,
// so that the run never names a parcel that has been replaced.
func (h *Runner) saveLive(ctx context.Context, runID string) error {
	r, err := h.DB.Run(ctx, runID)
	if err != nil || r.Status != run.Running || r.Subagent() || r.ReadOnly() || h.NoBox != nil {
		return err
	}
	id := uuid.NewString()
	defer h.Trees.Forget(id)
	work, err := h.Trees.Save(ctx, r.SpaceID, id, r.Terms.Author)
	if err != nil || reflect.DeepEqual(work, r.Repos) {
		return err
	}
	parcel, err := h.Trees.Export(ctx, id)
	if err != nil {
		return err
	}
	return h.DB.Write(ctx, func(tx *store.Tx) error {
		if _, err := tx.LockSpace(ctx, r.SpaceID); err != nil {
			return err
		}
		r, err := tx.LockRun(ctx, runID)
		if err != nil || r.Closed() || r.HostLost {
			return err
		}
		r.Repos, r.SavedAs, r.Shared = work, id, true
		return cmp.Or(tx.PutParcel(ctx, r.SpaceID, id, true, parcel), tx.PutRun(ctx, r))
	})
}

// moveIn makes a space that has come from another host ready to be rebuilt from its latest saved work.
func (h *Runner) moveIn(ctx context.Context, spaceID string) error {
	parcel, err := h.DB.LatestParcel(ctx, spaceID)
	if errors.Is(err, store.ErrNotFound) {
		return h.Trees.Remove(spaceID)
	}
	if err != nil {
		return err
	}
	return h.Trees.Import(ctx, parcel, true)
}

// gather makes sure that this host has the saved work of some runs, and returns the ids that it is saved under.
func (h *Runner) gather(ctx context.Context, runIDs []string) (ids []string, err error) {
	for _, id := range runIDs {
		r, err := h.DB.Run(ctx, id)
		if err == nil && r.InParcel(h.Host) {
			var parcel run.Parcel
			if parcel, err = h.DB.Parcel(ctx, r.SavedAs); err == nil {
				err = h.Trees.Import(ctx, parcel, false)
			}
		}
		if err != nil {
			return nil, err
		}
		ids = append(ids, cmp.Or(r.SavedAs, r.ID))
	}
	return ids, nil
}
