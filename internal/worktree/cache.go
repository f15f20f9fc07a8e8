package worktree

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/dispatch/dispatch/internal/worktree/source"
)

// cacheFolder holds package caches. A space has one in its folder. A ready tree whose setup command has run has one beside
// it, which moves into the space along with the tree.
const cacheFolder = "cache"

// Cache returns the space's own folder for package caches. It may not exist yet, and may be deleted while no agent runs.
func (s Space) Cache() string { return filepath.Join(s.Root, cacheFolder) }

// adoptCache moves the package caches in the folder from to the folder to.
func adoptCache(from, to string) error {
	from, to = filepath.Join(from, cacheFolder), filepath.Join(to, cacheFolder)
	if !source.IsRealDir(from) {
		return nil
	}
	if err := moveMissing(from, to); err != nil {
		return fmt.Errorf("take over the packages that the setup command downloaded: %w", err)
	}
	return nil
}

// moveMissing moves the entries of from that to lacks, recursively. Sandboxed programs wrote both folders, so it follows no
// symlink, and skips whatever they made read-only.
func moveMissing(from, to string) error {
	if _, err := os.Lstat(to); errors.Is(err, fs.ErrNotExist) {
		return ignorePermission(os.Rename(from, to))
	}
	if !source.IsRealDir(from) || !source.IsRealDir(to) {
		return nil
	}
	entries, err := os.ReadDir(from)
	if err != nil {
		return ignorePermission(err)
	}
	for _, entry := range entries {
		if err := moveMissing(filepath.Join(from, entry.Name()), filepath.Join(to, entry.Name())); err != nil {
			return err
		}
	}
	return nil
}

func ignorePermission(err error) error {
	if errors.Is(err, fs.ErrPermission) {
		return nil
	}
	return err
}
