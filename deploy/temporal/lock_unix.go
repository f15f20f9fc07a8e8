//go:build unix

package main

import (
	"fmt"
	"os"
	"syscall"
)

func keepPrivate() { syscall.Umask(0o077) }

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
