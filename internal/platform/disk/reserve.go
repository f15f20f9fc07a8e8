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

	maxReserve     = 512 << 20
	maxForCommands = 64 << 20
	// commandRoom is enough for the server to start, or to stop a run and close it, or to delete a space.
	commandRoom = 16 << 20
)

// Reserve is a file that holds disk space back for the time when the disk runs out. Most of it is for the runs under way.
// The rest is kept for the commands with which a person gets out of a full disk, since whatever filled it may go on writing.
// It is safe for concurrent use.
type Reserve struct {
	dir string
	mu  sync.Mutex
}

// NewReserve returns the reserve of a data folder. It touches no file.
func NewReserve(dir string) *Reserve { return &Reserve{dir: dir} }

// Floor is the free space under which a disk of the given size counts as running out.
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

// ReleaseForCommand frees as much as one command needs, unless the disk has that much room.
func (r *Reserve) ReleaseForCommand() error {
	return r.resize(func(held, free, _ uint64) uint64 {
		if free >= commandRoom {
			return held
		}
		return held - min(held, commandRoom-free)
	})
}

// resize gives the file the size that choose returns.
func (r *Reserve) resize(choose func(held, free, total uint64) uint64) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	free, total, err := Room(r.dir)
	if err != nil {
		return fmt.Errorf("measure the disk of %s: %w", r.dir, err)
	}
	path := filepath.Join(r.dir, ReserveFile)
	var held int64
	if info, err := os.Stat(path); err == nil {
		held = info.Size()
	} else if !errors.Is(err, fs.ErrNotExist) {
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
	} else if err = file.Truncate(size); err == nil {
		// A filesystem with a journal hands freed blocks out again only after a commit.
		err = file.Sync()
	}
	return errors.Join(err, file.Close())
}

// writeNoise takes room by writing it, in bytes that no filesystem can compress.
func writeNoise(file *os.File, offset, length int64) error {
	_, err := io.CopyN(io.NewOffsetWriter(file, offset), rand.Reader, length)
	return err
}
