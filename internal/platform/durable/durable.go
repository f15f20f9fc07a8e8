// Package durable writes files so that they survive a power cut, and recognises a write that failed on a full disk.
package durable

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"

	"github.com/dispatch/dispatch/internal/platform/atomicfile"
)

// WriteFile replaces the file at path with one that only its owner can read, and returns once that is on disk.
// A crash or a power cut leaves the old file or the new one. Missing parent folders are created.
func WriteFile(path string, data []byte) error {
	dir := filepath.Dir(path)
	if err := MkdirAll(dir); err != nil {
		return err
	}
	if err := atomicfile.Write(path, data, atomicfile.Options{Sync: true}); err != nil {
		return err
	}
	return Sync(dir)
}

// MkdirAll creates a folder and its missing parents, for the owner alone. It syncs the parent of each new folder,
// so that the folder survives a power cut.
func MkdirAll(dir string) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	parent := filepath.Dir(dir)
	if err := MkdirAll(parent); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return Sync(parent)
}

// Rename renames a file or folder, and syncs the folder that it ends up in. The caller must have synced its content.
func Rename(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return err
	}
	return Sync(filepath.Dir(to))
}

// Sync flushes a file's content, or a folder's list of entries, to disk.
func Sync(path string) error {
	flag := os.O_RDONLY
	if runtime.GOOS == "windows" {
		// Windows flushes only through a writable handle, which a folder or a read-only file cannot have.
		info, err := os.Stat(path)
		if err != nil {
			return err
		}
		readOnly := info.Mode()&0o200 == 0
		if info.IsDir() || readOnly {
			return nil
		}
		flag = os.O_RDWR
	}
	file, err := os.OpenFile(path, flag, 0)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

// SyncTree syncs every file and folder under dir, one by one. It is meant for small folders that no agent can write to.
func SyncTree(dir string) error {
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if !entry.IsDir() && !entry.Type().IsRegular() {
			return nil
		}
		return Sync(path)
	})
}
