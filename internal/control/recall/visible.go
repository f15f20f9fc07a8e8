package recall

import (
	"context"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
	"github.com/dispatch/dispatch/internal/store"
)

// VisibleMemories is like Memories, but leaves out the memories that come from a space which is hidden from the view.
func (s Service) VisibleMemories(ctx context.Context, view store.View, workspaceID, query string, limit int) ([]team.Memory, error) {
	found, err := s.Memories(ctx, workspaceID, query, limit)
	if err != nil {
		return nil, err
	}
	visible, err := store.Visible(ctx, view, found, store.MemorySubject)
	if err != nil {
		return nil, err
	}
	if len(visible) == len(found) {
		return visible, nil
	}

	// Hidden memories took some of the places, so the search is repeated for as many results as it can give.
	found, err = s.Memories(ctx, workspaceID, query, MaxResults)
	if err != nil {
		return nil, err
	}
	visible, err = store.Visible(ctx, view, found, store.MemorySubject)
	if err != nil {
		return nil, err
	}
	return visible[:min(len(visible), limit)], nil
}

// MemoriesFor is VisibleMemories with the view that a run's agent has.
func (s Service) MemoriesFor(ctx context.Context, r run.Run, query string, limit int) ([]team.Memory, error) {
	view, err := s.DB.ViewFrom(ctx, r.SpaceID)
	if err != nil {
		return nil, err
	}
	return s.VisibleMemories(ctx, view, r.WorkspaceID, query, limit)
}
