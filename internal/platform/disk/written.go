package disk

import (
	"context"
	"io/fs"
	"path/filepath"
	"time"
)

// Writes is the disk space taken by the files that were made or changed since some time.
type Writes struct {
	Bytes int64
	// Largest is the path of the largest such file, relative to the measured folder. LargestBytes is the space that it takes.
	Largest      string
	LargestBytes int64
}

// WrittenSince measures the files under dir that were created or changed since a time, leaving out what cannot be read.
// It goes by timestamps, so it needs no earlier measurement. A file counts in full even if little of it changed,
// and counts once even if it has several hard links.
//
// On Linux it also counts the deleted files on dir's filesystem that the processes in pids, or their descendants, hold open.
func WrittenSince(ctx context.Context, dir string, since time.Time, pids ...int) (Writes, error) {
	var writes Writes
	var device uint64
	counted := map[fileID]bool{}
	count := func(name string, status Status) {
		if counted[status.id()] || status.Changed.Before(since) {
			return
		}
		// Only a file that could be met again is remembered. Windows gives no inode to tell by.
		if status.Links != 1 && status.Inode != 0 {
			counted[status.id()] = true
		}
		writes.Bytes += status.Bytes
		if status.Bytes > writes.LargestBytes {
			writes.Largest = name
			writes.LargestBytes = status.Bytes
		}
	}
	err := filepath.Walk(dir, func(path string, info fs.FileInfo, unreadable error) error {
		if unreadable != nil {
			return ctx.Err()
		}
		status := StatusOf(info)
		if path == dir {
			device = status.Device
			return ctx.Err()
		}
		count(filepath.ToSlash(path[len(dir)+1:]), status)
		return ctx.Err()
	})
	for _, pid := range pids {
		for _, status := range unlinkedFiles(pid) {
			if status.Device == device {
				count("a deleted file that was still open", status)
			}
		}
	}
	return writes, err
}
