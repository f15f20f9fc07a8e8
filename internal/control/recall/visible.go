package recall

import (
	"context"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
	"github.com/dispatch/dispatch/internal/store"
)

// VisibleMemories is Memories without those that were learned in a space which is hidden from the view.
func (s Service) VisibleMemories(ctx context.Context, view store.View, workspaceID, query string, limit int) ([]team.Memory, error) {
	found, err := s.Memories(ctx, workspaceID, query, limit)
	if err != nil {
		return nil, err
	}
	visible, err := store.Visible(ctx, view, found, store.MemorySubject)
	if err != nil || len(visible) == len(found) {
		return visible, err
	}
	// Hidden matches took some of the places, so look further down.
	if found, err = s.Memories(ctx, workspaceID, query, MaxResults); err != nil {
		return nil, err
	}
	visible, err = store.Visible(ctx, view, found, store.MemorySubject)
	return visible[:min(len(visible), limit)], err
}

// MemoriesFor is VisibleMemories for the agent of a run.
func (s Service) MemoriesFor(ctx context.Context, r run.Run, query string, limit int) ([]team.Memory, error) {
	view, err := s.DB.ViewFrom(ctx, r.SpaceID)
	if err != nil {
		return nil, err
	}
	return s.VisibleMemories(ctx, view, r.WorkspaceID, query, limit)
}
