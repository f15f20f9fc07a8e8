//go:build unix

package usage

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// Entry is one run's usage file. The first Post creates it. It is not safe for concurrent use.
type Entry struct {
	Host   Host
	name   string
	file   *os.File
	posted Amount
}

// Post records what the run uses now.
func (e *Entry) Post(amount Amount) error {
	if e.file == nil {
		if err := e.create(); err != nil {
			return fmt.Errorf("make the run's usage file: %w", err)
		}
	}
	e.posted = amount
	data, err := binary.Append(nil, binary.LittleEndian, amount)
	if err != nil {
		return err
	}
	_, err = e.file.WriteAt(data, 0)
	return err
}

// create makes the file under a hidden name, and renames it once it is locked. A reader would otherwise take it for the file
// of a shim that has ended.
func (e *Entry) create() error {
	if err := os.MkdirAll(e.Host.Dir, 0o700); err != nil {
		return err
	}
	name := rand.Text()
	hidden := filepath.Join(e.Host.Dir, "."+name)
	file, err := os.OpenFile(hidden, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	err = syscall.Flock(int(file.Fd()), syscall.LOCK_EX)
	if err == nil {
		err = os.Rename(hidden, filepath.Join(e.Host.Dir, name))
	}
	if err != nil {
		return errors.Join(err, file.Close(), os.Remove(hidden))
	}
	e.name = name
	e.file = file
	return nil
}

// Large reports whether the run uses enough that it could be the host's largest when the total is exceeded. A smaller run
// need not call Excess.
func (e *Entry) Large() bool {
	const share = 64
	return e.posted.Memory > e.Host.Total.Memory/share || e.posted.Processes > e.Host.Total.Processes/share
}

// Excess reports whether the host is over its total and this run is the one that must use less.
func (e *Entry) Excess() (Excess, bool) {
	return excessOf(e.posted, readAll(e.Host.Dir, e.name), e.Host.Total)
}

// Close deletes the run's usage file.
func (e *Entry) Close() error {
	if e.file == nil {
		return nil
	}
	return errors.Join(os.Remove(filepath.Join(e.Host.Dir, e.name)), e.file.Close())
}

// readAll returns the usage of each live run in dir, except for the file of the given name.
func readAll(dir, except string) (amounts []Amount) {
	// The folder does not exist until the first Post.
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.Name() == except || strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		if amount, live := read(filepath.Join(dir, entry.Name())); live {
			amounts = append(amounts, amount)
		}
	}
	return amounts
}

// read returns the usage in one file. If the file is not locked, its shim has ended, and read deletes it.
func read(path string) (amount Amount, live bool) {
	file, err := os.Open(path)
	if err != nil {
		return Amount{}, false
	}
	defer file.Close()
	if syscall.Flock(int(file.Fd()), syscall.LOCK_SH|syscall.LOCK_NB) == nil {
		// Another reader may have deleted it first.
		_ = os.Remove(path)
		return Amount{}, false
	}
	err = binary.Read(file, binary.LittleEndian, &amount)
	return amount, err == nil
}
