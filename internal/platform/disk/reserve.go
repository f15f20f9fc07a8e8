package disk

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
)

const (
	// ReserveFile is the name of the reserve in the data folder.
	ReserveFile = "reserve"

	// maxReserve caps the reserve, which is otherwise an eighth of the disk.
	maxReserve = 512 << 20
	// maxForCommands caps the part of the reserve that runs never get.
	maxForCommands = 64 << 20
	// commandSpace is enough for the server to start, or to stop a run and close it, or to delete a space.
	commandSpace = 16 << 20
)

// Reserve is a file that takes up disk space, so that there is some to give back when the disk runs full.
//
// Most of it is released for the runs that are under way, so that they can be saved. Whatever filled the disk may go on
// writing and use that up too. So the rest is kept for the commands with which a person frees space, and is released
// one command at a time. A Reserve is safe for concurrent use.
type Reserve struct {
	dir string
	mu  sync.Mutex
}

// NewReserve returns the reserve of a data folder. It touches no file.
func NewReserve(dir string) *Reserve { return &Reserve{dir: dir} }

// Floor returns the free space below which a disk of the given size counts as nearly full.
func Floor(total uint64) uint64 { return reserveSize(total) / 2 }

func reserveSize(total uint64) uint64 { return min(total/8, maxReserve) }

// Refill brings the reserve to its full size, if that leaves the disk well above its floor.
func (r *Reserve) Refill() error {
	return r.resize(func(held, free, total uint64) uint64 {
		size := reserveSize(total)
		if held < size && free < size-held+3*Floor(total) {
			return held
		}
		return size
	})
}

// ReleaseForRuns frees all but the part that is kept for commands.
func (r *Reserve) ReleaseForRuns() error {
	return r.resize(func(held, _, total uint64) uint64 { return min(held, reserveSize(total)/2, maxForCommands) })
}

// ReleaseForCommand frees as much as it takes for the disk to have the space that one command needs.
func (r *Reserve) ReleaseForCommand() error {
	return r.resize(func(held, free, _ uint64) uint64 {
		if free >= commandSpace {
			return held
		}
		return held - min(held, commandSpace-free)
	})
}

// resize gives the reserve the size that choose returns. Choose gets the reserve's present size,
// and the disk's free space and total size.
func (r *Reserve) resize(choose func(held, free, total uint64) uint64) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	free, total, err := Room(r.dir)
	if err != nil {
		return fmt.Errorf("measure the disk of %s: %w", r.dir, err)
	}
	path := filepath.Join(r.dir, ReserveFile)
	var held int64
	info, err := os.Stat(path)
	switch {
	case err == nil:
		held = info.Size()
	case !errors.Is(err, fs.ErrNotExist):
		return err
	}
	size := int64(choose(uint64(held), free, total))
	if size == held {
		return nil
	}

	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	if size > held {
		err = allocate(file, held, size-held)
	} else {
		err = shrink(file, size)
	}
	return errors.Join(err, file.Close())
}

// shrink truncates a file and syncs it, because a journalling filesystem reuses freed blocks only after a commit.
func shrink(file *os.File, size int64) error {
	if err := file.Truncate(size); err != nil {
		return err
	}
	return file.Sync()
}

// writeNoise takes up disk space by writing random bytes, which no filesystem can compress.
func writeNoise(file *os.File, offset, length int64) error {
	_, err := io.CopyN(io.NewOffsetWriter(file, offset), rand.Reader, length)
	return err
}
