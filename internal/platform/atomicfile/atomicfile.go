// Package atomicfile replaces a file in one step, so that a reader sees the old content or the new, and never a part.
//
// It writes a temporary file beside the target and renames it. To make the change survive a power cut as well, see
// package durable. The renameio library does not fit here: it does not build for Windows, and it always calls fsync,
// which is too slow for the files that are written while a run starts.
package atomicfile

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

const (
	temporaryPrefix = ".dispatch-"
	temporarySuffix = ".tmp"
)

// Options says how the new file is written. The zero value makes a private file, and does not sync it.
type Options struct {
	// Perm is the new file's permissions, before the umask. Zero means 0o600.
	Perm fs.FileMode
	// ExactMode, if set, is given to the new file whatever the umask is.
	ExactMode fs.FileMode
	// Sync puts the content on disk before the rename. A power cut then leaves the old file or the new one.
	// Without it, a power cut may leave an empty file.
	Sync bool
}

// Write replaces or creates the file at path. Its folder must exist.
func Write(path string, data []byte, options Options) error {
	root, err := os.OpenRoot(filepath.Dir(path))
	if err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	defer root.Close()
	if err := WriteIn(root, filepath.Base(path), data, options); err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	return nil
}

// WriteIn is Write for a file under root. It never follows a symbolic link out of root,
// so it is safe in a folder that an agent can write to.
func WriteIn(root *os.Root, name string, data []byte, options Options) error {
	temporary := filepath.Join(filepath.Dir(name), temporaryPrefix+rand.Text()+temporarySuffix)
	err := create(root, temporary, data, options)
	if err == nil {
		err = root.Rename(temporary, name)
	}
	if err != nil {
		_ = root.Remove(temporary) // It may never have been created.
	}
	return err
}

// IsTemporary reports whether a path names the temporary file of a write that is under way, or that a crash cut short.
func IsTemporary(path string) bool {
	name := filepath.Base(path)
	return strings.HasPrefix(name, temporaryPrefix) && strings.HasSuffix(name, temporarySuffix)
}

func create(root *os.Root, name string, data []byte, options Options) (err error) {
	perm := options.Perm
	if perm == 0 {
		perm = 0o600
	}
	file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, perm)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()

	if _, err := file.Write(data); err != nil {
		return err
	}
	if options.ExactMode != 0 {
		if err := file.Chmod(options.ExactMode); err != nil {
			return err
		}
	}
	if options.Sync {
		return file.Sync()
	}
	return nil
}
