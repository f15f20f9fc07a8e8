package journal

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"time"
)

// Writer appends to a journal. It is safe for concurrent use.
type Writer struct {
	grew      func()
	abandoned <-chan struct{}

	mu   sync.Mutex
	file *os.File
	// end is the offset just after the last complete record.
	end int64
	// torn is true if a failed write may have left bytes after end.
	torn bool
}

// Create creates a journal and syncs its folder. It fails if the journal exists. The Writer calls grew after each record.
// Once abandoned is closed, WriteRetrying gives up on a record that cannot be written.
func Create(path string, grew func(), abandoned <-chan struct{}) (*Writer, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	w := &Writer{grew: grew, abandoned: abandoned, file: file}
	// Windows cannot sync a folder.
	if runtime.GOOS == "windows" {
		return w, file.Sync()
	}
	folder, err := os.Open(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	return w, errors.Join(folder.Sync(), folder.Close())
}

// Write appends a record. If it fails, readers see no part of that record.
func (w *Writer) Write(record Record) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	record.Time = time.Now()
	head, data, err := encode(record)
	if err != nil {
		return err
	}
	// Remove what a failed write left. Those bytes came from the agent, and could otherwise be read as a forged record.
	if w.torn {
		if err := w.file.Truncate(w.end); err != nil {
			return err
		}
	}
	// Each streamed token is a record, so most records are small. Joining their parts saves one of two system calls.
	if len(data) <= 4<<10 {
		head = append(head, data...)
		data = nil
	}
	w.torn = true
	if _, err := w.file.WriteAt(head, w.end); err != nil {
		return err
	}
	if _, err := w.file.WriteAt(data, w.end+int64(len(head))); err != nil {
		return err
	}
	w.torn = false
	w.end += int64(len(head) + len(data))
	w.grew()
	return nil
}

// WriteRetrying repeats Write until it succeeds or the agent is abandoned, and so waits out a full disk. Meanwhile the agent
// blocks on its pipe, so no output is lost.
func (w *Writer) WriteRetrying(record Record) {
	for w.Write(record) != nil {
		select {
		case <-w.abandoned:
			return
		case <-time.After(200 * time.Millisecond):
		}
	}
}
