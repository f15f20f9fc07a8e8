package engine

import (
	"errors"
	"os"
	"sync"
)

// logFile keeps the newest output in one file of bounded size, and what came before in PATH.1.
type logFile struct {
	path  string
	limit int64
	mu    sync.Mutex
}

// Write drops what it cannot store: an error would close the pipe, and so end the server.
func (l *logFile) Write(data []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	_ = l.store(data)
	return len(data), nil
}

func (l *logFile) store(data []byte) error {
	if info, err := os.Stat(l.path); err == nil && info.Size()+int64(len(data)) > l.limit {
		if err := os.Rename(l.path, l.path+".1"); err != nil {
			return err
		}
	}
	file, err := os.OpenFile(l.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return errors.Join(err, file.Close())
}
