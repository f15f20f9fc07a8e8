package shim

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"time"
)

// journal is the writing side of a run's journal.
type journal struct {
	// grew is called after each record.
	grew func()
	// abandoned is closed when nobody is left to hold records for.
	abandoned <-chan struct{}

	mu   sync.Mutex
	file *os.File
	end  int64
	torn bool
}

// claim creates the journal, durably. Only the process that does so may start the folder's agent.
func claim(dir string) (*os.File, error) {
	file, err := os.OpenFile(filepath.Join(dir, journalFile), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	if runtime.GOOS == "windows" { // A folder cannot be synced there.
		return file, file.Sync()
	}
	folder, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	return file, errors.Join(folder.Sync(), folder.Close())
}

// write adds a whole record or none.
func (j *journal) write(record Record) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	record.Time = time.Now()
	head, data, err := encode(record)
	if err != nil {
		return err
	}
	// The remains of a failed write are the agent's bytes, and must never be read as records.
	if j.torn {
		if err := j.file.Truncate(j.end); err != nil {
			return err
		}
	}
	// A token is a record, so most are small, and one write is half the cost of two.
	if len(data) <= 4<<10 {
		head, data = append(head, data...), nil
	}
	j.torn = true
	if _, err := j.file.WriteAt(head, j.end); err != nil {
		return err
	}
	if _, err := j.file.WriteAt(data, j.end+int64(len(head))); err != nil {
		return err
	}
	j.torn = false
	j.end += int64(len(head) + len(data))
	j.grew()
	return nil
}

// hold waits out a full disk. Meanwhile the agent blocks on its pipe, so no output is lost.
func (j *journal) hold(record Record) {
	for j.write(record) != nil {
		select {
		case <-j.abandoned:
			return
		case <-time.After(200 * time.Millisecond):
		}
	}
}
