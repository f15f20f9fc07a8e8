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

// folderLock is held for as long as any process has its file open.
type folderLock struct {
	*os.File
	how int
}

// openLock does not take the lock yet. Only an exclusive one creates the file.
func openLock(path string, exclusive bool) (*folderLock, error) {
	flags, how := os.O_RDONLY, syscall.LOCK_SH
	if exclusive {
		flags, how = os.O_RDONLY|os.O_CREATE, syscall.LOCK_EX
	}
	file, err := os.OpenFile(path, flags, 0o600)
	return &folderLock{file, how}, err
}

func (l *folderLock) try() error { return syscall.Flock(int(l.Fd()), l.how|syscall.LOCK_NB) }

// handOver passes the lock and the pipe as the descriptors that the supervisor expects.
func handOver(cmd *exec.Cmd, lock *folderLock, ready *os.File) {
	cmd.ExtraFiles = []*os.File{lock.File, ready}
}
