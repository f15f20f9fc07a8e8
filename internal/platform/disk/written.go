package disk

import (
	"context"
	"io/fs"
	"path/filepath"
	"time"
)

// Writes is the room taken by the files that were made or changed since some time.
type Writes struct {
	Bytes int64
	// Largest is the path of the largest of them, from the folder that was measured, and LargestBytes its room.
	Largest      string
	LargestBytes int64
}

// WrittenSince measures what was written under dir, of what can be read. It needs no earlier measurement to compare with.
// A file counts whole, however little of it changed, and once, however many names it has.
//
// On Linux it adds the files on dir's filesystem that have no name left, and that the processes pids or their descendants hold open.
func WrittenSince(ctx context.Context, dir string, since time.Time, pids ...int) (Writes, error) {
	var writes Writes
	var device uint64
	seen := map[[2]uint64]bool{}
	count := func(name string, status Status) {
		id := [2]uint64{status.Device, status.Inode}
		if seen[id] || status.Changed.Before(since) {
			return
		}
		if status.Links != 1 && status.Inode != 0 {
			seen[id] = true
		}
		writes.Bytes += status.Bytes
		if status.Bytes > writes.LargestBytes {
			writes.Largest, writes.LargestBytes = name, status.Bytes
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
