// Package repair restores the files of a tree after a power cut.
//
// A file whose content had not reached the disk comes back torn: empty, cut short or filled with zeros. It keeps its change
// time, though, and that tells who wrote it. If it is older than the space's last save, or than the end of the tree's build,
// the right content is known exactly, and is put back. If it is newer, an agent wrote the file, and it is kept unless it is
// plainly torn.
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

// Files holds the inputs for repairing the files in a space's work folder. Nothing may be running in that folder.
type Files struct {
	// Dir is the work folder. Reference is a new one, built from the last save or, if there is none, from the base commits.
	Dir, Reference string
	// Built is when the server last finished building the trees. Known is the time up to which Reference is right: Built, or
	// the time of the last save if that is later.
	Built, Known time.Time
	// Synced is the set of paths that were synced when they were written, and Unsaved of those that the last save left out.
	Synced, Unsaved map[string]bool
}

// Report lists the files that an agent wrote shortly before the power cut.
type Report struct {
	// Reverted were torn, and have been put back as they were last saved.
	Reverted []string
	// Doubtful are kept as they were found, since there is no way to tell whether they are whole.
	Doubtful []string
}

// Changed returns everything in dir that has changed since the given time, keyed by its path from dir. It skips what it
// cannot read.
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

// Repair repairs everything outside the .git folders. changed is what Changed returned for Dir.
func (f Files) Repair(ctx context.Context, changed map[string]fs.FileInfo) (report Report, err error) {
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
			err = f.repairFolder(root, name, info)
		} else {
			err = f.repairFile(root, name, info, &report)
		}
		if err != nil {
			return report, fmt.Errorf("repair %q: %w", name, err)
		}
	}
	slices.Sort(report.Reverted)
	slices.Sort(report.Doubtful)
	return report, nil
}

func (f Files) repairFile(root *os.Root, name string, info fs.FileInfo, report *Report) error {
	isLink := info.Mode().Type() == fs.ModeSymlink
	if !isLink && !info.Mode().IsRegular() {
		return nil
	}
	writtenByServer := !changedAt(info).After(f.Built)
	if writtenByServer && f.Synced[name] {
		return nil
	}
	reference := filepath.Join(f.Reference, name)
	want, err := os.Lstat(reference)
	inReference := err == nil && !want.IsDir() && source.IsRealDir(filepath.Dir(reference))
	switch {
	case !inReference && writtenByServer && !f.Unsaved[name]:
		return root.Remove(name) // A setup command made it, and that command will run again.
	case inReference && sameContent(filepath.Join(f.Dir, name), reference):
		return nil
	case inReference && !changedAt(info).After(f.Known) && !f.Unsaved[name]:
		return replace(root, name, reference) // Nobody has changed it since the save, so the reference is right.
	case inReference && !isLink && looksTorn(filepath.Join(f.Dir, name), info):
		report.Reverted = append(report.Reverted, name)
		return replace(root, name, reference)
	}
	report.Doubtful = append(report.Doubtful, name)
	return nil
}

// repairFolder puts back the entries that a folder has lost. If an agent changed the folder after the last save, it may have
// deleted them on purpose, so they are left missing.
func (f Files) repairFolder(root *os.Root, name string, info fs.FileInfo) error {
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

// restoreAll copies a file, or a whole folder, from the reference. It skips the paths in Synced, which are missing because
// the user's uncommitted changes deleted them.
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

// looksTorn reports whether a file is empty or all zeros. A filesystem leaves zeros when it had recorded a file's size, but
// not yet its content.
func looksTorn(path string, info fs.FileInfo) bool {
	if info.Size() == 0 {
		return true
	}
	var written nonZero
	_, err := disk.CopyPlain(&written, os.OpenFile, path, info.Size())
	return err == nil && !bool(written)
}

// nonZero is a writer that becomes true once any byte other than zero is written to it.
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

// digest returns a value that identifies a symlink's target or a file's content, or "" if the path cannot be read.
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
