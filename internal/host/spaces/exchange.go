package spaces

import (
	"context"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/gateway/forgeauth"
	"github.com/dispatch/dispatch/internal/worktree"
)

// OpenExchange opens an exchange with a closed run's work on one repo, including people's edits since. The caller closes it.
// Work that another host saved is brought here first.
func (m *Manager) OpenExchange(ctx context.Context, r run.Run, repo string) (*worktree.Exchange, error) {
	r = r.Latest()
	archive, err := m.archiveOf(ctx, r)
	if err != nil {
		return nil, err
	}
	if archive != nil {
		space, err := m.db.Space(ctx, r.SpaceID)
		if err != nil {
			return nil, err
		}
		trees, _ := m.treesFor(ctx, forgeauth.Actor{UserID: r.ActingUserID}, space)
		if err := trees.Import(ctx, *archive, r.SavedAs); err != nil {
			return nil, err
		}
	}
	return m.trees.OpenExchange(ctx, r.SavedAs, repo)
}
