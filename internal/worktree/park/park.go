// Package park takes out of an idle tree the files that are exactly those of its base commit, and later puts equal ones back.
//
// Files are judged by their content alone, never by an index or a time that an agent could have forged. What is taken out is
// deleted, and never reaches another space. Nothing may be running in the tree meanwhile.
package park

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"github.com/dispatch/dispatch/internal/platform/disk"
	"github.com/dispatch/dispatch/internal/worktree/index"
	"github.com/dispatch/dispatch/internal/worktree/mirror"
)

// Entry is a file or folder of the base commit, as the tree had it.
type Entry struct {
	// Path has slashes between its parts. It is "." for the tree itself.
	Path string
	// ID is git's id of a file's content. A folder has none.
	ID       []byte
	Mode     fs.FileMode
	Modified time.Time
	// Top marks what is taken out, with everything below it: an unchanged file, or a folder that has just the commit's files.
	// An entry that is no top and is below none is a folder that stays. It is listed to get its time back.
	Top bool
}

// Survey lists what can be taken out of the tree in dir, whose base commit has the given paths. It changes nothing.
// What it cannot read stays in the tree.
func Survey(ctx context.Context, dir, format string, base mirror.Listing) ([]Entry, error) {
	info, err := os.Lstat(dir)
	if err != nil {
		return nil, err
	}
	s := &survey{
		dir: dir, format: format, owner: disk.StatusOf(info),
		plain: make(map[string][]byte, len(base.Plain)), children: map[string]int{}, buffer: make([]byte, 64<<10),
	}
	for _, file := range base.Plain {
		s.plain[file.Path] = file.ID
		s.count(file.Path)
	}
	for _, other := range base.Others {
		s.count(other)
	}
	s.folder(ctx, ".", info)
	return s.entries, ctx.Err()
}

type survey struct {
	dir, format string
	// owner is the status of the tree's own folder.
	owner disk.Status
	// plain has the ids of the files that may be taken out, and children counts the commit's entries in each of its folders.
	plain    map[string][]byte
	children map[string]int
	buffer   []byte
	entries  []Entry
}

// count adds a path of the commit, and the folders above it, to children.
func (s *survey) count(name string) {
	folder := path.Dir(name)
	s.children[folder]++
	if s.children[folder] == 1 && folder != "." {
		s.count(folder)
	}
}

// folder adds the entries of a folder, and last the folder itself. It reports whether all of it can be taken out.
func (s *survey) folder(ctx context.Context, name string, info fs.FileInfo) (whole bool) {
	const ownerMayChange = 0o700
	if info.Mode()&ownerMayChange != ownerMayChange {
		return false
	}
	children, err := os.ReadDir(filepath.Join(s.dir, name))
	if err != nil {
		return false
	}
	// unchanged has the places in s.entries of the children that can be taken out.
	var unchanged []int
	for _, child := range children {
		if ctx.Err() == nil && s.child(ctx, path.Join(name, child.Name()), child) {
			unchanged = append(unchanged, len(s.entries)-1)
		}
	}
	whole = name != "." && len(unchanged) == len(children) && len(children) == s.children[name] && s.ordinary(name, info)
	for _, i := range unchanged {
		s.entries[i].Top = !whole
	}
	s.entries = append(s.entries, Entry{Path: name, Mode: info.Mode(), Modified: info.ModTime()})
	return whole
}

// child reports whether an entry of a folder can be taken out. If so, it is the last of s.entries.
func (s *survey) child(ctx context.Context, name string, child fs.DirEntry) bool {
	id, isPlain := s.plain[name]
	isFolder := child.IsDir() && s.children[name] > 0
	isFile := child.Type().IsRegular() && isPlain
	if !isFolder && !isFile {
		return false
	}
	info, err := child.Info()
	if err != nil {
		return false
	}
	if isFolder {
		return s.folder(ctx, name, info)
	}
	if disk.StatusOf(info).Links != 1 || !s.ordinary(name, info) || !s.hashesTo(ctx, name, info.Size(), id) {
		return false
	}
	s.entries = append(s.entries, Entry{Path: name, ID: id, Mode: info.Mode(), Modified: info.ModTime()})
	return true
}

// ordinary reports whether an Entry can record all that matters of a file or folder besides its content.
func (s *survey) ordinary(name string, info fs.FileInfo) bool {
	status := disk.StatusOf(info)
	if status.User != s.owner.User || status.Group != s.owner.Group || status.Device != s.owner.Device {
		return false
	}
	return !hasExtendedAttributes(filepath.Join(s.dir, name))
}

func (s *survey) hashesTo(ctx context.Context, name string, size int64, id []byte) bool {
	file, err := os.OpenFile(filepath.Join(s.dir, name), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return false
	}
	defer file.Close()
	sum := index.NewBlobHash(s.format, size)
	// The file may be huge, so this looks at ctx for each piece.
	for ctx.Err() == nil {
		n, err := file.Read(s.buffer)
		sum.Write(s.buffer[:n])
		if err != nil {
			return errors.Is(err, io.EOF) && bytes.Equal(sum.Sum(nil), id)
		}
	}
	return false
}

// TakeOut moves the tops of a survey into the folder bin, for the caller to delete.
func TakeOut(ctx context.Context, dir string, entries []Entry, bin string) error {
	for i, entry := range entries {
		if !entry.Top {
			continue
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := os.Rename(filepath.Join(dir, entry.Path), filepath.Join(bin, strconv.Itoa(i))); err != nil {
			return err
		}
	}
	return nil
}
