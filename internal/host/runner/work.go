package runner

import (
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/worktree"
)

// Diff writes a run's work as a patch. That of a live run is as it stands now or, if it is on another host, as that last shared it.
func (h *Runner) Diff(ctx context.Context, r run.Run, stat bool, w io.Writer) error {
	if !r.Closed() && r.Host == h.Host && !r.HostLost {
		if h.NoBox != nil {
			return h.Fit()
		}
		return h.Trees.Peek(ctx, r.SpaceID, worktree.DiffOptions{Stat: stat}, w)
	}
	parcel, err := h.parcelOf(ctx, r)
	switch {
	case err != nil:
	case parcel == nil:
		err = h.Trees.Diff(ctx, r.SavedAs, worktree.DiffOptions{Stat: stat}, w)
	case stat:
		_, err = w.Write(parcel.Stat)
	default:
		_, err = w.Write(parcel.Patch)
	}
	return err
}

// Bundle writes a closed run's work on one repo as a git bundle. With history, that holds all that the work is based on too.
func (h *Runner) Bundle(ctx context.Context, r run.Run, repo string, history bool, w io.Writer) error {
	if !r.Closed() {
		return run.Invalidf("run %s is still %s, and its work is saved when it ends: `dispatch wait %[1]s`", run.ShortID(r.ID), r.Status)
	}
	parcel, err := h.parcelOf(ctx, r)
	switch i := slices.IndexFunc(r.Repos, func(work run.Work) bool { return work.Name == repo }); {
	case err != nil:
	case i < 0:
		err = fmt.Errorf("repo %q: %w", repo, store.ErrNotFound)
	case history && r.Host != h.Host:
		err = run.Invalidf("the history under the work of run %s is on the host %s: %s", run.ShortID(r.ID), r.Host, run.AskHost)
	case history:
		work := r.Repos[i]
		work.Base = ""
		err = h.Trees.Bundle(ctx, r.SavedAs, work, w)
	case parcel == nil:
		err = h.Trees.Bundle(ctx, r.SavedAs, r.Repos[i], w)
	default:
		_, err = w.Write(parcel.Bundles[repo])
	}
	return err
}

// parcelOf returns nil for work that this host reads from its own stores.
func (h *Runner) parcelOf(ctx context.Context, r run.Run) (*run.WorkArchive, error) {
	switch id := run.ShortID(r.ID); {
	case r.SaveError != "":
		return nil, run.Invalidf("the work of run %s could not be saved (%s): it is still in the space %s, and the next run there saves it", id, r.SaveError, r.SpaceName)
	case !r.InArchive(h.Host):
		return nil, nil
	case r.ArchiveID == "" && !r.Closed():
		return nil, run.Invalidf("run %s is on the host %s, which has shared none of its work yet: wait, or %s", id, r.Host, run.AskHost)
	case r.ArchiveID == "":
		return nil, run.Invalidf("the work of run %s was too large to share, and is on the host %s alone: %s", id, r.Host, run.AskHost)
	}
	parcel, err := h.DB.Archive(ctx, r.ArchiveID)
	return &parcel, err
}
