package durable

import "golang.org/x/sys/unix"

// SyncFilesystem flushes to disk everything that has been written to the filesystem that holds dir.
func SyncFilesystem(dir string) error {
	if err := unix.Sync(); err != nil {
		return err
	}
	// On macOS, Go syncs a file with F_FULLFSYNC, which also flushes the drive's own cache.
	return Sync(dir)
}

// Epoch returns a value that changes whenever unsynced writes may have been lost, which is when the machine restarts.
func Epoch(string) (string, error) { return unix.Sysctl("kern.bootsessionuuid") }
