package main

import (
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"
)

// keepPrivate leaves that to the data folder, whose access list new files inherit.
func keepPrivate() {}

// lockFolder opens a file without sharing it.
func lockFolder(dir string) error {
	const sharingViolation = syscall.Errno(32)
	name, err := syscall.UTF16PtrFromString("lock")
	if err != nil {
		return err
	}
	for waited := false; ; waited = true {
		_, err := syscall.CreateFile(name, syscall.GENERIC_WRITE, 0, nil, syscall.OPEN_ALWAYS, syscall.FILE_ATTRIBUTE_NORMAL, 0)
		if !errors.Is(err, sharingViolation) {
			return err
		}
		if !waited {
			fmt.Fprintln(os.Stderr, "waiting for another server to let go of", dir)
		}
		time.Sleep(100 * time.Millisecond)
	}
}
