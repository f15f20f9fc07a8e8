package runner

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/dispatch/dispatch/internal/store"
)

// DeleteSpace deletes an idle space and its folder on this host, and with purge its saved work too.
// The files go after the transaction, since nothing can start in a deleted space. Other hosts' janitors see to theirs.
func (h *Runner) DeleteSpace(ctx context.Context, spaceID string, purge bool) error {
	if err := h.Runs.DeleteSpace(ctx, spaceID, purge); err != nil {
		return err
	}
	if !purge {
		return h.Trees.Remove(spaceID)
	}
	ctx = context.WithoutCancel(ctx)
	if err := h.Trees.Purge(ctx, spaceID); err != nil {
		return fmt.Errorf("the space is deleted, but not all of its saved work yet, which the next sweep tries again: %w", err)
	}
	if err := h.Trees.PruneReleased(ctx); err != nil {
		slog.Warn("a purged space's mirrors are left for the next sweep", "space", spaceID, "error", err)
	}
	return nil
}

// untilDeleted returns a context that also ends when a space is deleted.
func (h *Runner) untilDeleted(ctx context.Context, spaceID string) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		err := h.DB.Await(ctx, func() (bool, error) {
			space, err := h.DB.Space(ctx, spaceID)
			return space.Deleted, err
		}, store.QueueTopic(spaceID))
		if err == nil {
			cancel()
		}
	}()
	return ctx, cancel
}
