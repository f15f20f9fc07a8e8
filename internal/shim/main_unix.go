//go:build unix

package shim

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"

	"github.com/dispatch/dispatch/internal/sandbox"
)

// The descriptors that the supervisor and the init inherit.
const (
	lockFD = 3
	// parentFD is the pipe on which the supervisor reports to Start, and the init's socket to the supervisor.
	parentFD = 4
)

const (
	errLocked  = syscall.EWOULDBLOCK
	errRefused = syscall.ECONNREFUSED
	errReset   = syscall.ECONNRESET
	errBroken  = syscall.EPIPE
)

// Main is the program dispatch-shim.
func Main(args []string) error {
	// A parent-death signal fires when the thread that started the child ends.
	runtime.LockOSThread()
	if err := sandbox.SealDescriptors(); err != nil {
		return err
	}
	if err := adoptOrphans(); err != nil {
		return fmt.Errorf("become a subreaper: %w", err)
	}
	switch {
	case len(args) == 2 && args[0] == "supervise":
		return supervise(args[1], os.NewFile(parentFD, "ready"))
	case len(args) == 1 && args[0] == "init":
		return runInit(os.NewFile(parentFD, "supervisor"))
	}
	return errUsage
}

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

func handOver(cmd *exec.Cmd, lock *folderLock, ready *os.File) {
	cmd.ExtraFiles = []*os.File{lock.File, ready}
}
