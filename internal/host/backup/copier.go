package backup

import (
	"archive/tar"
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/platform/atomicfile"
)

// copier archives files while git and the server work on them. Both replace a file by renaming, so one that is open stays whole.
type copier struct {
	to   *tar.Writer
	from fs.FS
}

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

func (c copier) add(ctx context.Context, name string) error {
	file, err := c.from.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err := cmp.Or(err, ctx.Err()); err != nil {
		return err
	}
	header := &tar.Header{Typeflag: tar.TypeReg, Name: name, Size: info.Size(), Mode: 0o600, ModTime: info.ModTime()}
	if info.IsDir() {
		header.Typeflag, header.Size, header.Mode = tar.TypeDir, 0, 0o700
	}
	if err := c.to.WriteHeader(header); err != nil {
		return err
	}
	if info.IsDir() {
		return c.addEntries(ctx, name)
	}
	_, err = io.Copy(c.to, file)
	return err
}

// addEntries lists a folder again whenever an entry has vanished, because git writes a new pack before it deletes the old.
func (c copier) addEntries(ctx context.Context, dir string) error {
	done := map[string]bool{}
	for vanished := true; vanished; {
		entries, err := fs.ReadDir(c.from, dir)
		if err != nil {
			return err
		}
		slices.SortStableFunc(entries, func(a, b fs.DirEntry) int { return rank(a.Name()) - rank(b.Name()) })
		vanished = false
		for _, entry := range entries {
			name := entry.Name()
			if done[name] || unfinished(path.Join(dir, name)) || rebuilt(path.Join(dir, name)) || (!entry.IsDir() && !entry.Type().IsRegular()) {
				continue
			}
			done[name] = true
			if err := c.add(ctx, path.Join(dir, name)); errors.Is(err, fs.ErrNotExist) {
				vanished = true
			} else if err != nil {
				return err
			}
		}
	}
	return nil
}

// rank puts a manifest before its repos, and refs before their objects. It also puts what is loose before
// where git packs it: refs here, and objects by their names.
func rank(name string) int {
	switch {
	case name == "objects":
		return 2
	case name == "packed-refs", strings.HasSuffix(name, ".git"):
		return 1
	}
	return 0
}

// unfinished reports whether a path is one under which git or the server is still writing.
func unfinished(name string) bool {
	return strings.HasSuffix(name, ".lock") || atomicfile.IsTemporary(name) ||
		(strings.Contains(name, ".git/objects/") && strings.Contains(name, "tmp"))
}

// rebuilt reports whether a path holds a mirror's views. Only trees use those, and they are made again with them.
func rebuilt(name string) bool { return strings.HasSuffix(name, "/repo.git/objects/views") }
