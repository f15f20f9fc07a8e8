//go:build unix

package main

import (
	"fmt"
	"os"
	"syscall"
)

// keepPrivate makes the files that this process creates readable by their owner alone.
func keepPrivate() { syscall.Umask(0o077) }

// lockFolder waits for the lock on the working directory, and holds it until the process ends. dir is only for messages.
func lockFolder(dir string) error {
	lock, err := syscall.Open("lock", syscall.O_CREAT|syscall.O_RDWR|syscall.O_CLOEXEC, 0o600)
	if err != nil {
		return fmt.Errorf("create a lock in %s: %w", dir, err)
	}
	if syscall.Flock(lock, syscall.LOCK_EX|syscall.LOCK_NB) == nil {
		return nil
	}
	fmt.Fprintln(os.Stderr, "waiting for another server to let go of", dir)
	return syscall.Flock(lock, syscall.LOCK_EX)
}
