//go:build unix

package shim

import (
	"os"
	"os/exec"
	"syscall"
)

const (
	errLocked  = syscall.EWOULDBLOCK
	errRefused = syscall.ECONNREFUSED
	errReset   = syscall.ECONNRESET
	errBroken  = syscall.EPIPE
)

// folderLock is an flock. Once taken, it is held for as long as any process has the descriptor, including children.
type folderLock struct {
	*os.File
	how int
}

// openLock opens the lock's file, without taking the lock. It creates the file only for an exclusive lock.
func openLock(path string, exclusive bool) (*folderLock, error) {
	flags, how := os.O_RDONLY, syscall.LOCK_SH
	if exclusive {
		flags, how = os.O_RDONLY|os.O_CREATE, syscall.LOCK_EX
	}
	file, err := os.OpenFile(path, flags, 0o600)
	return &folderLock{file, how}, err
}

// try takes the lock without waiting, or fails with errLocked.
func (l *folderLock) try() error { return syscall.Flock(int(l.Fd()), l.how|syscall.LOCK_NB) }

// handOver passes the lock and the pipe as the descriptors that the supervisor expects.
func handOver(cmd *exec.Cmd, lock *folderLock, ready *os.File) {
	cmd.ExtraFiles = []*os.File{lock.File, ready}
}
