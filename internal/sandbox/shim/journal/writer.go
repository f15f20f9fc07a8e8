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
	end  int64
	torn bool
}

// Create makes a journal, durably, and fails if there is one. The Writer calls grew after each record, and holds no
// more records once abandoned is closed.
func Create(path string, grew func(), abandoned <-chan struct{}) (*Writer, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	w := &Writer{grew: grew, abandoned: abandoned, file: file}
	if runtime.GOOS == "windows" { // A folder cannot be synced there.
		return w, file.Sync()
	}
	folder, err := os.Open(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	return w, errors.Join(folder.Sync(), folder.Close())
}

// Write adds a whole record or none.
func (w *Writer) Write(record Record) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	record.Time = time.Now()
	head, data, err := encode(record)
	if err != nil {
		return err
	}
	// The remains of a failed write are the agent's bytes, and must never be read as records.
	if w.torn {
		if err := w.file.Truncate(w.end); err != nil {
			return err
		}
	}
	// A token is a record, so most are small, and one write is half the cost of two.
	if len(data) <= 4<<10 {
		head, data = append(head, data...), nil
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

// Hold is a Write that waits out a full disk. Meanwhile the agent blocks on its pipe, so no output is lost.
func (w *Writer) Hold(record Record) {
	for w.Write(record) != nil {
		select {
		case <-w.abandoned:
			return
		case <-time.After(200 * time.Millisecond):
		}
	}
}
