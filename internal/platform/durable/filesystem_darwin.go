package durable

import (
	"golang.org/x/sys/unix"
)

// SyncFilesystem puts on disk all that has been written to the filesystem that holds dir.
func SyncFilesystem(dir string) error {
	if err := unix.Sync(); err != nil {
		return err
	}
	return Sync(dir) // which also empties the drive's own cache
}

// Epoch returns a value that changes whenever unsynced writes may have been lost, which is when the machine restarts.
func Epoch(string) (string, error) { return unix.Sysctl("kern.bootsessionuuid") }
