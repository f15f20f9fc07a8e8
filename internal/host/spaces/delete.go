package spaces

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/dispatch/dispatch/internal/store"
)

// Delete deletes an idle space and its folder on this host. With purge, it deletes the space's saved work too.
// The files are deleted after the transaction, which is safe because nothing can start in a deleted space.
// Other hosts delete their copies at their janitors' next sweep.
func (m *Manager) Delete(ctx context.Context, spaceID string, purge bool) error {
	if err := m.runs.DeleteSpace(ctx, spaceID, purge); err != nil {
		return err
	}
	if !purge {
		return m.trees.Remove(spaceID)
	}
	ctx = context.WithoutCancel(ctx)
	if err := m.trees.Purge(ctx, spaceID); err != nil {
		return fmt.Errorf("the space is deleted, but not all of its saved work yet, which the next sweep tries again: %w", err)
	}
	if err := m.trees.PruneReleased(ctx); err != nil {
		slog.Warn("a purged space's mirrors are left for the next sweep", "space", spaceID, "error", err)
	}
	return nil
}

// untilDeleted returns a context that also ends when the space is deleted.
func (m *Manager) untilDeleted(ctx context.Context, spaceID string) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	isDeleted := func() (bool, error) {
		space, err := m.db.Space(ctx, spaceID)
		return space.Deleted, err
	}
	go func() {
		if err := m.db.Await(ctx, isDeleted, store.QueueTopic(spaceID)); err == nil {
			cancel()
		}
	}()
	return ctx, cancel
}
