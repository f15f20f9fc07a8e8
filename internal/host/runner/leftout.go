package runner

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

// CheckpointAll is Checkpoint for a caller who is about to drop the space's trees. It fails if the save leaves anything out.
func (h *Runner) CheckpointAll(ctx context.Context, spaceID string) error {
	if err := h.Checkpoint(ctx, spaceID); err != nil {
		return err
	}
	works, err := h.Trees.LastSaved(spaceID)
	if err != nil {
		return err
	}
	return run.LeftOutError(works)
}

// leftOutEvents says in a run's log what its save left out, if anything.
func leftOutEvents(works []run.Work) []run.Event {
	lines := run.LeftOutLines(works, run.MaxOmissions)
	if len(lines) == 0 {
		return nil
	}
	return []run.Event{run.Debug(run.CodeGuard, "left out of the saved work, and still in the space:\n%s", strings.Join(lines, "\n"))}
}

// CopyLeftOut writes a file that a run's work on one repo names as left out, as its space has it now.
func (h *Runner) CopyLeftOut(ctx context.Context, r run.Run, repo, path string, w io.Writer) error {
	i := slices.IndexFunc(r.Repos, func(work run.Work) bool { return work.Name == repo })
	if i < 0 {
		return fmt.Errorf("repo %q: %w", repo, store.ErrNotFound)
	}
	if r.Host != h.Host {
		return run.Invalidf("what run %s left out is on the host %s: %s", run.ShortID(r.ID), r.Host, run.AskHost)
	}
	if _, err := h.Trees.PowerCut(ctx, r.SpaceID); err != nil { // which verifies the tree first, if that is due
		return err
	}
	return h.Trees.CopyLeftOut(r.SpaceID, r.Repos[i], path, w)
}
