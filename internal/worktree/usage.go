package worktree

import (
	"context"
	"path/filepath"

	"github.com/dispatch/dispatch/internal/platform/disk"
)

// Usage is bytes on disk. Blocks that clones share count for each of them.
type Usage struct {
	Mirrors, Pool, Saved, Trash int64
	// Spaces has each space's whole folder, by id.
	Spaces map[string]int64
}

// Usage looks at every file, so it takes a time that grows with their number.
func (m *Manager) Usage(ctx context.Context) (Usage, error) {
	u := Usage{Spaces: map[string]int64{}}
	spaces, err := m.Spaces()
	if err != nil {
		return u, err
	}
	for name, total := range map[string]*int64{"mirrors": &u.Mirrors, poolFolder: &u.Pool, "saved": &u.Saved, "trash": &u.Trash} {
		if *total, err = disk.Size(ctx, filepath.Join(m.dir, name)); err != nil {
			return u, err
		}
	}
	for _, space := range spaces {
		if u.Spaces[space], err = disk.Size(ctx, m.root(space)); err != nil {
			return u, err
		}
	}
	return u, nil
}
