package backup

import (
	"archive/tar"
	"context"
	"errors"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/platform/atomicfile"
)

// copier adds files to an archive while git and the server may be working on them.
// Both replace a file by renaming a new one over it, so a file that the copier has opened stays whole.
type copier struct {
	to   *tar.Writer
	from fs.FS
}

// addAll adds the files and folders that match the patterns, in that order. A pattern may match nothing.
func (c copier) addAll(ctx context.Context, patterns ...string) error {
	for _, pattern := range patterns {
		names, err := fs.Glob(c.from, pattern)
		if err != nil {
			return err
		}
		for _, name := range names {
			if err := c.add(ctx, name); err != nil {
				return err
			}
		}
	}
	return nil
}

// add adds one file, or one folder with all that is in it.
func (c copier) add(ctx context.Context, name string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	file, err := c.from.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if info.IsDir() {
		header := &tar.Header{Typeflag: tar.TypeDir, Name: name, Mode: 0o700, ModTime: info.ModTime()}
		if err := c.to.WriteHeader(header); err != nil {
			return err
		}
		return c.addEntries(ctx, name)
	}
	header := &tar.Header{Typeflag: tar.TypeReg, Name: name, Size: info.Size(), Mode: 0o600, ModTime: info.ModTime()}
	if err := c.to.WriteHeader(header); err != nil {
		return err
	}
	_, err = io.Copy(c.to, file)
	return err
}

// addEntries adds what is in a folder. If an entry vanishes before it is copied, the folder is listed again:
// git deletes a pack only after it has written the one that replaces it, and the first listing may have missed that.
func (c copier) addEntries(ctx context.Context, dir string) error {
	seen := map[string]bool{}
	for {
		entries, err := fs.ReadDir(c.from, dir)
		if err != nil {
			return err
		}
		slices.SortStableFunc(entries, func(a, b fs.DirEntry) int { return copyOrder(a.Name()) - copyOrder(b.Name()) })
		vanished := false
		for _, entry := range entries {
			name := path.Join(dir, entry.Name())
			if seen[name] || !belongsInBackup(name, entry) {
				continue
			}
			seen[name] = true
			err := c.add(ctx, name)
			switch {
			case errors.Is(err, fs.ErrNotExist):
				vanished = true
			case err != nil:
				return err
			}
		}
		if !vanished {
			return nil
		}
	}
}

// copyOrder ranks the entries of a folder, which are otherwise copied in the order of their names.
//
// What refers to something goes first: a save's manifest before its repos, and a repo's refs before its objects.
// Loose refs also go before packed-refs, so that a ref which git packs meanwhile is found in one place or the other.
// The same holds for loose objects and packs, whose names already sort that way.
func copyOrder(name string) int {
	switch {
	case name == "objects":
		return 2
	case name == "packed-refs", strings.HasSuffix(name, ".git"):
		return 1
	}
	return 0
}

// belongsInBackup leaves out sockets and links, files that are still being written, and what is rebuilt when it is needed.
func belongsInBackup(name string, entry fs.DirEntry) bool {
	if !entry.IsDir() && !entry.Type().IsRegular() {
		return false
	}
	isGitTemporary := strings.HasSuffix(name, ".lock") || (strings.Contains(name, ".git/objects/") && strings.Contains(name, "tmp"))
	if isGitTemporary || atomicfile.IsTemporary(name) {
		return false
	}
	// Only worktrees use a mirror's views. A backup holds no worktrees, and the views are made again with them.
	return !strings.HasSuffix(name, "/repo.git/objects/views")
}
