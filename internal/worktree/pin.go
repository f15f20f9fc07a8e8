package worktree

import (
	"context"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/worktree/source"
)

// PinAnywhere is Pin, but for a URL it also asks the repo's server which commit the source is at now.
func (m *Manager) PinAnywhere(ctx context.Context, src run.Source) (run.Pin, error) {
	pin, err := Pin(ctx, src)
	if err != nil || source.IsLocal(src.Location) {
		return pin, err
	}
	access, release, err := m.access(ctx, src.Location)
	if err != nil {
		return run.Pin{}, err
	}
	defer release()
	src.Pin = run.Pin{}
	start, err := source.Resolve(ctx, src, access)
	return run.Pin{Commit: start.Commit, Branch: start.Branch}, err
}
