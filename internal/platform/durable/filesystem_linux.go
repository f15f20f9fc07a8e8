package durable

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// SyncFilesystem flushes to disk everything that has been written to the filesystem that holds dir.
func SyncFilesystem(dir string) error {
	file, err := os.Open(dir)
	if err != nil {
		return err
	}
	err = unix.Syncfs(int(file.Fd()))
	return errors.Join(os.NewSyscallError("syncfs", err), file.Close())
}

// Epoch returns a value that changes whenever unsynced writes under dir may have been lost: when the machine
// restarts, or the disk is attached anew. A restart of a process, or another mount namespace, leaves it the same.
func Epoch(dir string) (string, error) {
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return "", err
	}
	var status unix.Stat_t
	if err := unix.Stat(dir, &status); err != nil {
		return "", err
	}
	device := fmt.Sprintf("%d:%d", unix.Major(status.Dev), unix.Minor(status.Dev))
	// A disk that is attached again may get the same device number, but it gets a new diskseq.
	// Only whole disks have one, and only since Linux 5.15.
	attachment, _ := os.ReadFile("/sys/dev/block/" + device + "/diskseq")
	return fmt.Sprintf("%.36s %s %s", boot, device, attachment), nil
}
