// Package repair mends a tree that a power cut has torn.
//
// A file whose content had not reached the disk comes back empty, cut short or filled with zeros, but with its
// change time. That time tells who wrote it. If it is older than the space's last save, or than the end of
// the tree's making, the right content is known exactly, and is put back. If it is newer, an agent wrote the file, and
// it is kept unless it is plainly torn.
package repair

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/dispatch/dispatch/internal/platform/disk"
	"github.com/dispatch/dispatch/internal/worktree/source"
)

// Files is the job of mending the files in a space's work folder. Nothing may be running in it.
type Files struct {
	// Dir is the work folder, and Reference a new one that was built from the last save, or from the start.
	Dir, Reference string
	// Built is when the server last finished making the trees. Known is that time, or the last save's if that is later.
	Built, Known time.Time
	// Synced has the paths that were put on disk when they were written, and Unsaved those that the last save left out.
	Synced, Unsaved map[string]bool
}

// Report says what became of an agent's last writes, by path.
type Report struct {
	// Reverted were torn, and are as they were last saved.
	Reverted []string
	// Doubtful are kept as they were found, since nothing tells whether they are whole.
	Doubtful []string
}

// Changed lists all in dir that has changed since a time, by its path from dir. It passes over what it cannot read.
func Changed(ctx context.Context, dir string, since time.Time) (map[string]fs.FileInfo, error) {
	changed := map[string]fs.FileInfo{}
	err := filepath.Walk(dir, func(path string, info fs.FileInfo, unreadable error) error {
		if unreadable != nil || changedAt(info).Before(since) {
			return ctx.Err()
		}
		name, err := filepath.Rel(dir, path)
		changed[filepath.ToSlash(name)] = info
		return err
	})
	return changed, err
}

func changedAt(info fs.FileInfo) time.Time { return disk.StatusOf(info).Changed }

func inGitDir(name string) bool { return slices.Contains(strings.Split(name, "/"), ".git") }

// Mend repairs all outside the .git folders. changed is what Changed returned for Dir.
func (f Files) Mend(ctx context.Context, changed map[string]fs.FileInfo) (report Report, err error) {
	root, err := os.OpenRoot(f.Dir)
	if err != nil {
		return report, err
	}
	defer root.Close()
	for name, info := range changed {
		if err := ctx.Err(); err != nil {
			return report, err
		}
		if inGitDir(name) {
			continue
		}
		if info.IsDir() {
			err = f.mendFolder(root, name, info)
		} else {
			err = f.mendFile(root, name, info, &report)
		}
		if err != nil {
			return report, fmt.Errorf("repair %q: %w", name, err)
		}
	}
	slices.Sort(report.Reverted)
	slices.Sort(report.Doubtful)
	return report, nil
}

func (f Files) mendFile(root *os.Root, name string, info fs.FileInfo, report *Report) error {
	isLink := info.Mode().Type() == fs.ModeSymlink
	if !isLink && !info.Mode().IsRegular() {
		return nil
	}
	ours := !changedAt(info).After(f.Built)
	if ours && f.Synced[name] {
		return nil
	}
	reference := filepath.Join(f.Reference, name)
	want, err := os.Lstat(reference)
	known := err == nil && !want.IsDir() && source.IsRealDir(filepath.Dir(reference))
	switch {
	case !known && ours && !f.Unsaved[name]:
		return root.Remove(name) // a setup command made it, and runs again
	case known && sameContent(filepath.Join(f.Dir, name), reference):
		return nil
	case known && !changedAt(info).After(f.Known) && !f.Unsaved[name]:
		return replace(root, name, reference)
	case known && !isLink && looksTorn(filepath.Join(f.Dir, name), info):
		report.Reverted = append(report.Reverted, name)
		return replace(root, name, reference)
	}
	report.Doubtful = append(report.Doubtful, name)
	return nil
}

// mendFolder puts back the names that a folder has lost. In one that an agent has changed, they count as deleted.
func (f Files) mendFolder(root *os.Root, name string, info fs.FileInfo) error {
	reference := filepath.Join(f.Reference, name)
	if changedAt(info).After(f.Known) || !source.IsRealDir(reference) {
		return nil
	}
	entries, err := os.ReadDir(reference)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		inner := filepath.ToSlash(filepath.Join(name, entry.Name()))
		if _, err := root.Lstat(inner); !errors.Is(err, fs.ErrNotExist) || f.Synced[inner] || inGitDir(inner) {
			continue
		}
		if err := f.restoreAll(root, inner); err != nil {
			return err
		}
	}
	return nil
}

// restoreAll copies a file, or a folder with all in it, from the reference. It skips what was deleted on purpose.
func (f Files) restoreAll(root *os.Root, top string) error {
	return filepath.WalkDir(filepath.Join(f.Reference, top), func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		name := filepath.ToSlash(strings.TrimPrefix(path, f.Reference+string(filepath.Separator)))
		if entry.IsDir() || f.Synced[name] {
			return nil
		}
		return replace(root, name, path)
	})
}

// looksTorn reports whether a file is empty, or is as a filesystem leaves one whose size it has recorded and
// whose content it has not.
func looksTorn(path string, info fs.FileInfo) bool {
	if info.Size() == 0 {
		return true
	}
	var written nonZero
	_, err := disk.CopyPlain(&written, os.OpenFile, path, info.Size())
	return err == nil && !bool(written)
}

// nonZero notes whether any byte other than zero is written to it.
type nonZero bool

func (n *nonZero) Write(data []byte) (int, error) {
	if len(bytes.Trim(data, "\x00")) > 0 {
		*n = true
	}
	return len(data), nil
}

func sameContent(path, other string) bool {
	sum := digest(path)
	return sum != "" && sum == digest(other)
}

// digest stands for a link's target or a file's content. It is empty for what cannot be read.
func digest(path string) string {
	if target, err := os.Readlink(path); err == nil {
		return "link " + target
	}
	sum := sha256.New()
	if _, err := disk.CopyPlain(sum, os.OpenFile, path, math.MaxInt64); err != nil {
		return ""
	}
	return string(sum.Sum(nil))
}

// replace makes name in root a copy of the file or link at reference.
func replace(root *os.Root, name, reference string) error {
	info, err := os.Lstat(reference)
	if err != nil {
		return err
	}
	if err := errors.Join(root.MkdirAll(filepath.Dir(name), 0o777), root.RemoveAll(name)); err != nil {
		return err
	}
	if info.Mode().Type() == fs.ModeSymlink {
		target, err := os.Readlink(reference)
		if err != nil {
			return err
		}
		return root.Symlink(target, name)
	}
	from, err := os.Open(reference)
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, info.Mode().Perm())
	if err != nil {
		return err
	}
	_, err = io.Copy(to, from)
	return errors.Join(err, to.Close())
}
