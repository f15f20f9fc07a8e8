// Package flush records up to what time a data folder is known to be on disk, and which spaces must be verified because a
// power cut came after that time.
//
// Trees are not synced as they are made or written, which would cost seconds. Instead the whole filesystem is flushed now
// and then. After a power cut, a file that last changed before the last flush is whole. Any other may be torn, which means
// empty, cut short or filled with zeros.
package flush

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/dispatch/dispatch/internal/platform/durable"
)

const (
	fileName = "flush.json"
	// clockSlack allows for file times coming from a coarser clock than time.Now.
	clockSlack = 50 * time.Millisecond
	// writebackDelay is longer than an operating system keeps a write in memory before it writes it to disk unasked.
	writebackDelay = time.Minute
)

type record struct {
	// Epoch is the durable.Epoch when the record was written. If it differs now, the machine has restarted since.
	Epoch string `json:"epoch"`
	// FlushedAt is a time before which every change is on disk.
	FlushedAt time.Time `json:"flushedAt"`
	// Clean is set if nothing was left running that could write after FlushedAt.
	Clean bool `json:"clean,omitempty"`
	// Unverified lists the spaces that have not been checked since a power cut. The value is the last flush before that cut.
	Unverified map[string]time.Time `json:"unverified,omitempty"`
}

// Log is the record of one data folder. It is safe for concurrent use.
type Log struct {
	dir string

	mu     sync.Mutex
	record record
}

// Open reads a data folder's record. If it finds that the power was cut, it marks the given spaces as unverified.
func Open(dir string, spaceIDs []string) (*Log, error) {
	epoch, err := durable.Epoch(dir)
	if err != nil {
		return nil, fmt.Errorf("tell whether the machine has restarted: %w", err)
	}
	last := record{Epoch: epoch, FlushedAt: time.Now().Add(-writebackDelay)}
	data, err := os.ReadFile(filepath.Join(dir, fileName))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if err == nil && json.Unmarshal(data, &last) != nil {
		// The record is damaged. With nothing known, every file is verified.
		last = record{}
	}

	l := &Log{dir: dir}
	l.record = record{Epoch: epoch, FlushedAt: last.FlushedAt, Unverified: map[string]time.Time{}}
	powerCut := last.Epoch != epoch && !last.Clean
	if powerCut || last.Clean {
		l.record.FlushedAt = time.Now().Add(-clockSlack)
	}
	for _, id := range spaceIDs {
		if since, pending := last.Unverified[id]; pending {
			l.record.Unverified[id] = since
		} else if powerCut {
			l.record.Unverified[id] = last.FlushedAt
		}
	}
	if powerCut {
		slog.Warn("the machine went down without a clean stop; each space is verified before its next use", "lastFlush", last.FlushedAt)
	}
	// A full disk must not keep the server from starting. The next flush writes the record.
	if err := l.write(); err != nil {
		slog.Error("cannot record the state of the disk", "error", err)
	}
	return l, nil
}

// Unverified reports whether a space may have torn files. Only those that changed after since are in doubt.
func (l *Log) Unverified(spaceID string) (since time.Time, unverified bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	since, unverified = l.record.Unverified[spaceID]
	return since, unverified
}

// Verified records that a space has no torn files any more, or is gone.
func (l *Log) Verified(spaceID string) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if _, ok := l.record.Unverified[spaceID]; !ok {
		return nil
	}
	delete(l.record.Unverified, spaceID)
	return l.write()
}

// Flush writes everything in the filesystem's cache to disk. With clean, the caller promises that nothing more will be
// written.
func (l *Log) Flush(clean bool) error {
	began := time.Now().Add(-clockSlack)
	err := durable.SyncFilesystem(l.dir)
	if errors.Is(err, errors.ErrUnsupported) {
		// This system cannot flush a filesystem. Count only on what it has written back by itself.
		began = began.Add(-writebackDelay)
		err = nil
	}
	if err != nil {
		return fmt.Errorf("flush %s: %w", l.dir, err)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.record.FlushedAt = began
	l.record.Clean = clean
	return l.write()
}

func (l *Log) write() error {
	data, err := json.Marshal(l.record)
	if err != nil {
		return err
	}
	return durable.WriteFile(filepath.Join(l.dir, fileName), data)
}
