package worktree

import (
	"context"
	"fmt"
	"path/filepath"

	"github.com/dispatch/dispatch/internal/platform/disk"
)

// Usage is the disk space in use, in bytes. A block that several clones share is counted once for each of them.
type Usage struct {
	Mirrors, Pool, Saved, Trash int64
	// Spaces has the size of each space's whole folder, by the space's id.
	Spaces map[string]int64
}

// Usage measures the data folder. It looks at every file, so it is slow when there are many.
func (m *Manager) Usage(ctx context.Context) (Usage, error) {
	u := Usage{Spaces: map[string]int64{}}
	spaces, err := m.Spaces()
	if err != nil {
		return u, err
	}
	for name, total := range map[string]*int64{"mirrors": &u.Mirrors, poolFolder: &u.Pool, "saved": &u.Saved, "trash": &u.Trash} {
		if *total, err = disk.Size(ctx, filepath.Join(m.dir, name)); err != nil {
			return u, fmt.Errorf("measure the folder %s: %w", name, err)
		}
	}
	for _, space := range spaces {
		if u.Spaces[space], err = disk.Size(ctx, m.root(space)); err != nil {
			return u, fmt.Errorf("measure the space %s: %w", space, err)
		}
	}
	return u, nil
}
