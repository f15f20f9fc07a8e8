package worktree

import (
	"os"
	"path/filepath"
)

// Spaces lists the ids of the spaces that have a folder.
func (m *Manager) Spaces() (ids []string, err error) {
	folders, err := os.ReadDir(filepath.Join(m.dir, "spaces"))
	for _, folder := range folders {
		ids = append(ids, folder.Name())
	}
	return ids, err
}
