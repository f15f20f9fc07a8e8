package park

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/dispatch/dispatch/internal/platform/atomicfile"
	"github.com/dispatch/dispatch/internal/platform/disk"
	"github.com/dispatch/dispatch/internal/platform/durable"
	"github.com/dispatch/dispatch/internal/worktree/index"
	"github.com/dispatch/dispatch/internal/worktree/source"
)

// maxIndexBytes is the size of the index of a tree with some millions of files.
const maxIndexBytes = 256 << 20

// Missing lists the paths of the tops that the tree in dir lacks. After a crash in TakeOut or PutBack those are only some.
func Missing(dir string, entries []Entry) (paths []string, err error) {
	for _, entry := range entries {
		if !entry.Top {
			continue
		}
		_, err := os.Lstat(filepath.Join(dir, entry.Path))
		if errors.Is(err, fs.ErrNotExist) {
			paths = append(paths, entry.Path)
		} else if err != nil {
			return nil, err
		}
	}
	return paths, nil
}

// PutBack moves paths into the tree in dir from fresh, an untouched checkout of the base commit. The moves are on disk when
// it returns, though the content of the files may not be.
func PutBack(dir string, paths []string, fresh string) error {
	folders := map[string]bool{}
	for _, name := range paths {
		target := filepath.Join(dir, name)
		if err := os.Rename(filepath.Join(fresh, name), target); err != nil {
			return err
		}
		folders[filepath.Dir(target)] = true
	}
	for folder := range folders {
		if err := durable.Sync(folder); err != nil {
			return err
		}
	}
	return nil
}

// RestoreAttributes gives the entries the modes and times that they had, so that a build finds its outputs as fresh or as stale as
// before. It also tells the tree's git index of the new files.
func RestoreAttributes(ctx context.Context, dir, format string, entries []Entry) error {
	written := make([]fs.FileInfo, len(entries))
	var group errgroup.Group
	share := len(entries)/runtime.GOMAXPROCS(0) + 1
	for first := 0; first < len(entries); first += share {
		group.Go(func() (err error) {
			for i := first; i < min(first+share, len(entries)) && err == nil; i++ {
				written[i], err = entries[i].restore(dir)
				err = errors.Join(err, ctx.Err())
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	files := make(map[string]index.Written, len(entries))
	for i, entry := range entries {
		if entry.ID != nil {
			files[entry.Path] = index.Written{ID: entry.ID, Info: written[i]}
		}
	}
	// An index that cannot be patched, such as one of another version, only costs the next `git status` some time.
	_ = patchIndex(dir, format, files)
	return nil
}

// restore sets an entry's time and mode, and returns its status after that.
func (e Entry) restore(dir string) (fs.FileInfo, error) {
	name := filepath.Join(dir, e.Path)
	if err := os.Chtimes(name, time.Time{}, e.Modified); err != nil {
		return nil, err
	}
	info, err := os.Lstat(name)
	if err != nil {
		return nil, err
	}
	if info.Mode() == e.Mode {
		return info, nil
	}
	if err := os.Chmod(name, e.Mode); err != nil {
		return nil, err
	}
	return os.Lstat(name)
}

// patchIndex replaces the index of the tree in dir. An agent wrote that .git folder, so no symlink is followed out of it.
func patchIndex(dir, format string, files map[string]index.Written) error {
	gitDir := filepath.Join(dir, ".git")
	if !source.IsRealDir(gitDir) {
		return fs.ErrNotExist
	}
	root, err := os.OpenRoot(gitDir)
	if err != nil {
		return err
	}
	defer root.Close()
	var content bytes.Buffer
	info, err := disk.CopyPlain(&content, root.OpenFile, "index", maxIndexBytes)
	if err != nil {
		return err
	}
	if err := index.Vouch(content.Bytes(), format, files); err != nil {
		return err
	}
	const patched = "index.unparked"
	if err := atomicfile.WriteIn(root, patched, content.Bytes(), atomicfile.Options{ExactMode: info.Mode().Perm(), Sync: true}); err != nil {
		return err
	}
	// Git tells by the index's time which files it must read again, so the new one has the old time before it counts.
	if err := root.Chtimes(patched, time.Time{}, info.ModTime()); err != nil {
		return err
	}
	return root.Rename(patched, "index")
}
