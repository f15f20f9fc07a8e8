package main

import (
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"
)

// keepPrivate has nothing to do on Windows, where new files inherit the data folder's access list.
func keepPrivate() {}

// lockFolder waits for the lock on the working directory, and holds it until the process ends. The lock is a file that is
// opened without sharing. dir is only for messages.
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
