package lfs

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/dispatch/dispatch/internal/platform/disk"
	"github.com/dispatch/dispatch/internal/platform/durable"
)

// Source writes an object's content to w, or fails if it lacks the object. The content is not trusted: Store.Add checks it.
type Source func(p Pointer, w io.Writer) error

// Store is a folder of objects, laid out as .git/lfs is. No agent may be able to write to it.
type Store struct {
	Dir string
	// Sync makes each new object reach the disk before it is reported as stored.
	Sync bool
}

func relativePath(p Pointer) string { return filepath.Join("objects", p.OID[:2], p.OID[2:4], p.OID) }

// Path is the file of an object.
func (s Store) Path(p Pointer) string { return filepath.Join(s.Dir, relativePath(p)) }

// Source returns a Source that reads from the store.
func (s Store) Source() Source { return Under(s.Dir, ".") }

// Under returns a Source for the LFS store at dir inside root, which an agent may be changing. It follows no symlink out of
// root.
func Under(root, dir string) Source {
	return reading(root, func(p Pointer) string { return filepath.Join(dir, relativePath(p)) })
}

// Working returns a Source that reads the checked-out files themselves, from the tree at dir inside root. It is the last
// resort when the tree's LFS store is damaged.
func Working(root, dir string, files []File) Source {
	paths := map[Pointer]string{}
	for _, file := range files {
		paths[file.Pointer] = filepath.Join(dir, file.Path)
	}
	return reading(root, func(p Pointer) string { return paths[p] })
}

func reading(root string, pathOf func(Pointer) string) Source {
	return func(p Pointer, w io.Writer) error {
		opened, err := os.OpenRoot(root)
		if err != nil {
			return err
		}
		_, err = disk.CopyPlain(w, opened.OpenFile, pathOf(p), p.Size)
		return errors.Join(err, opened.Close())
	}
}

// Collect stores the object of each file, from the first source that has it whole. It returns the files that none has.
func (s Store) Collect(files []File, sources ...Source) (missing []File, err error) {
	stored := map[Pointer]bool{}
	for _, file := range files {
		for _, source := range sources {
			if stored[file.Pointer] {
				break
			}
			_, err := s.Add(file.OID, func(w io.Writer) error { return source(file.Pointer, w) })
			if err != nil && !errors.Is(err, errUnavailable) {
				return nil, fmt.Errorf("store the LFS object of %q: %w", file.Path, err)
			}
			stored[file.Pointer] = err == nil
		}
		if !stored[file.Pointer] {
			missing = append(missing, file)
		}
	}
	return missing, nil
}

var errUnavailable = errors.New("the object's content could not be read whole")

// Add stores what write writes, and returns its pointer. If oid is not "", the content must have that id.
func (s Store) Add(oid string, write func(io.Writer) error) (Pointer, error) {
	if err := s.mkdirAll(filepath.Join(s.Dir, "tmp")); err != nil {
		return Pointer{}, err
	}
	file, err := os.CreateTemp(filepath.Join(s.Dir, "tmp"), "object")
	if err != nil {
		return Pointer{}, err
	}
	defer os.Remove(file.Name())
	sum := sha256.New()
	out := &countingWriter{w: io.MultiWriter(file, sum)}
	readErr := write(out)
	if err := errors.Join(out.err, file.Chmod(0o644), file.Close()); err != nil {
		return Pointer{}, err
	}
	p := Pointer{fmt.Sprintf("%x", sum.Sum(nil)), out.bytes}
	wrongContent := oid != "" && p.OID != oid
	if readErr != nil || wrongContent {
		return Pointer{}, errors.Join(errUnavailable, readErr)
	}
	if err := s.mkdirAll(filepath.Dir(s.Path(p))); err != nil {
		return Pointer{}, err
	}
	if !s.Sync {
		return p, os.Rename(file.Name(), s.Path(p))
	}
	if err := durable.Sync(file.Name()); err != nil {
		return Pointer{}, err
	}
	return p, durable.Rename(file.Name(), s.Path(p))
}

func (s Store) mkdirAll(dir string) error {
	if s.Sync {
		return durable.MkdirAll(dir)
	}
	return os.MkdirAll(dir, 0o777)
}

// countingWriter counts bytes. It also keeps any write error, so that a full disk can be told from a source that failed.
type countingWriter struct {
	w     io.Writer
	bytes int64
	err   error
}

func (c *countingWriter) Write(data []byte) (int, error) {
	n, err := c.w.Write(data)
	c.bytes += int64(n)
	if err != nil {
		c.err = err
	}
	return n, err
}
