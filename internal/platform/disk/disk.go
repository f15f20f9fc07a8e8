// Package disk measures disks and folders, tells whether a folder has changed without reading its files,
// and keeps a reserve of disk space for when the disk runs full.
package disk

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"time"
)

// Status is what the system knows of a file beyond fs.FileInfo.
type Status struct {
	Device, Inode, Links uint64
	User, Group          uint32
	// Bytes is the disk space that the file takes, which may differ from its length.
	Bytes int64
	// Changed is the ctime: when the content or the metadata last changed. Unlike the mtime, no program can set it.
	Changed time.Time
}

// fileID is the same for all the hard links to a file.
type fileID struct{ device, inode uint64 }

func (s Status) id() fileID { return fileID{device: s.Device, inode: s.Inode} }

// Size returns the disk space that a folder takes, leaving out what cannot be read. A file with several hard links
// counts once. Blocks that copy-on-write clones share count once for each clone.
func Size(ctx context.Context, dir string) (int64, error) {
	var bytes int64
	counted := map[fileID]bool{}
	err := filepath.Walk(dir, func(_ string, info fs.FileInfo, unreadable error) error {
		if unreadable != nil {
			return ctx.Err()
		}
		status := StatusOf(info)
		if !counted[status.id()] {
			bytes += status.Bytes
		}
		if status.Links > 1 && !info.IsDir() {
			counted[status.id()] = true
		}
		return ctx.Err()
	})
	return bytes, err
}

// Stamp returns a fingerprint of everything at or under the paths, made from metadata alone. Two calls return the same
// value only if no file has been changed, added or removed between them. It does not follow symbolic links.
//
// When it cannot be sure, it returns a random value, which matches no other. That happens if something is unreadable,
// or if a file changed so recently that another change could get the same timestamp.
func Stamp(ctx context.Context, paths ...string) string {
	hash := sha256.New()
	now := time.Now()
	for _, path := range paths {
		err := filepath.Walk(path, func(name string, info fs.FileInfo, err error) error {
			if errors.Is(err, fs.ErrNotExist) && name == path {
				return nil
			}
			if err != nil {
				return err
			}
			status := StatusOf(info)
			if now.Sub(status.Changed) < timestampResolution(status.Changed) {
				return errors.New("the file changed too recently")
			}
			fmt.Fprintln(hash, name, info.Mode(), info.Size(), status.Inode, status.Changed.UnixNano())
			return ctx.Err()
		})
		if err != nil {
			return rand.Text()
		}
	}
	return string(hash.Sum(nil))
}

// timestampResolution returns an upper bound for the step of the clock that made a file's timestamp.
// A timestamp in whole seconds points to a filesystem that keeps no finer ones.
func timestampResolution(timestamp time.Time) time.Duration {
	if timestamp.Nanosecond() == 0 {
		return 3 * time.Second
	}
	return 20 * time.Millisecond
}
