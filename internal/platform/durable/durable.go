// Package durable writes files so that they survive a power cut.
package durable

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"

	"github.com/dispatch/dispatch/internal/platform/atomicfile"
)

// WriteFile replaces the private file at path, and returns once the new content is on disk.
// Whenever it is interrupted, it leaves the old file or the new one. It makes missing parent folders.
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

// MkdirAll is os.MkdirAll for private folders, and puts the name of each new one on disk.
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

// Rename is os.Rename that puts the new name on disk. The caller has synced the content.
func Rename(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return err
	}
	return Sync(filepath.Dir(to))
}

// Sync puts a file's content, or the list of a folder's names, on disk.
func Sync(path string) error {
	flag := os.O_RDONLY
	if runtime.GOOS == "windows" {
		// Windows flushes only through a writable handle, which a folder or a read-only file cannot have.
		info, err := os.Stat(path)
		if err != nil || info.IsDir() || info.Mode()&0o200 == 0 {
			return err
		}
		flag = os.O_RDWR
	}
	file, err := os.OpenFile(path, flag, 0)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

// SyncTree syncs every file and folder under dir, one by one. It is for small folders that only we write.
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
