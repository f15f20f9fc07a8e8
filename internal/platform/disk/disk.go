// Package disk measures folders, and tells whether they have changed, without reading their files.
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
	// Bytes is the room that the file takes.
	Bytes int64
	// Changed is the time of the last change of any kind, which no program can set.
	Changed time.Time
}

// Size is the room that a folder takes, of what can be read. A file with several names counts once;
// blocks that clones share count for each.
func Size(ctx context.Context, dir string) (bytes int64, err error) {
	seen := map[[2]uint64]bool{}
	err = filepath.Walk(dir, func(_ string, info fs.FileInfo, unreadable error) error {
		if unreadable == nil {
			status := StatusOf(info)
			id := [2]uint64{status.Device, status.Inode}
			if !seen[id] {
				bytes += status.Bytes
			}
			if status.Links > 1 && !info.IsDir() {
				seen[id] = true
			}
		}
		return ctx.Err()
	})
	return bytes, err
}

// Stamp returns a value that comes again only if nothing at or under the paths has changed, come or
// gone. Where it cannot be sure of that, the value never comes again. It follows no link.
func Stamp(ctx context.Context, paths ...string) string {
	sum, now := sha256.New(), time.Now()
	for _, path := range paths {
		err := filepath.Walk(path, func(name string, info fs.FileInfo, err error) error {
			if errors.Is(err, fs.ErrNotExist) && name == path {
				return nil
			} else if err != nil {
				return err
			}
			status := StatusOf(info)
			if now.Sub(status.Changed) < tick(status.Changed) {
				return errors.New("it could change again and keep its time")
			}
			fmt.Fprintln(sum, name, info.Mode(), info.Size(), status.Inode, status.Changed.UnixNano())
			return ctx.Err()
		})
		if err != nil {
			return rand.Text()
		}
	}
	return string(sum.Sum(nil))
}

// tick is more than the step of the clock that gave a file its time.
func tick(t time.Time) time.Duration {
	if t.Nanosecond() == 0 {
		return 3 * time.Second
	}
	return 20 * time.Millisecond
}
