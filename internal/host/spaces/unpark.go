package spaces

import (
	"context"

	"github.com/dispatch/dispatch/internal/core/run"
)

// Unpark makes a space's worktrees whole for a person who wants to work in their folder, and returns that folder.
func (m *Manager) Unpark(ctx context.Context, space run.Space) (string, error) {
	if err := m.requireLocal(space); err != nil {
		return "", err
	}
	folder, built := m.trees.Lookup(space.ID)
	if !built || space.Moved {
		return "", run.Invalidf("the space %s has no worktree: start a run there first", space.Name)
	}
	if err := m.trees.Visit(ctx, space.ID); err != nil {
		return "", run.Invalidf("the worktrees of the space %s cannot be brought back: %v", space.Name, err)
	}
	return folder.Dir, nil
}
