package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/host/driver"
	"github.com/dispatch/dispatch/internal/store"
)

// arrive makes this host ready to build a space from work that other hosts have had a hand in. It words what had to stay behind.
func (h *Runner) arrive(ctx context.Context, space run.Space) (string, error) {
	if !h.DB.Shared() {
		return "", nil
	}
	last, found, err := h.DB.LastProvisioned(ctx, space.ID)
	if err == nil && last.HostLost && last.Host == h.Host {
		// The agent that was here when this host was given up for lost must go first.
		err = h.Launch(ctx, last.ID, func(driver.Pulse) {})
	}
	if err != nil || !space.Moved {
		return "", err
	}
	parcel, err := h.DB.LatestArchive(ctx, space.ID)
	if errors.Is(err, store.ErrNotFound) {
		err = h.Trees.Remove(space.ID)
	} else if err == nil {
		err = h.Trees.MoveIn(ctx, parcel)
	}
	if !found || last.Latest().ArchiveID != "" || (last.HostLost && len(last.Repos) == 0) {
		return "", err
	}
	return fmt.Sprintf("This space has moved from the host %s, and the work of run %s could not come along: the worktrees may lack it. "+
		"Tell the user, who can get it with `dispatch fetch` on that host.", last.Host, run.ShortID(last.ID)), err
}

// settle records that a space which was looking for a host has found this one.
func (h *Runner) settle(ctx context.Context, tx *store.Tx, space run.Space) error {
	if !space.Moved && len(space.UnreachableFrom) == 0 {
		return nil
	}
	space, err := tx.LockSpace(ctx, space.ID)
	if err != nil || space.Host != h.Host {
		return err
	}
	space.Moved, space.UnreachableFrom = false, nil
	return tx.PutSpace(ctx, space)
}

// gather makes sure that this host has the saved work of some runs, and returns the ids that it is saved under.
func (h *Runner) gather(ctx context.Context, runIDs []string) (ids []string, err error) {
	for _, id := range runIDs {
		r, err := h.DB.Run(ctx, id)
		var space run.Space
		if err == nil {
			space, err = h.DB.Space(ctx, r.SpaceID)
		}
		// Work that was deleted cannot be brought here. A space that has merged it already does not need it again.
		if err == nil && r.InArchive(h.Host) && !space.Purged {
			var parcel *run.WorkArchive
			if parcel, err = h.parcelOf(ctx, r); err == nil {
				err = h.Trees.Import(ctx, *parcel, r.SavedAs)
			}
		}
		if err != nil {
			return nil, err
		}
		ids = append(ids, cmp.Or(r.SavedAs, r.ID))
	}
	return ids, nil
}
