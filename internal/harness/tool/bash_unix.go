//go:build unix

package tool

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"
)

// killAsGroup gives the command a session of its own, with no terminal, and makes cancellation kill all of it.
func killAsGroup(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
}

// drain copies what is in the pipe now, without waiting for more. So all that
// the shell wrote is kept, however late the reader was scheduled.
func drain(to io.Writer, pipe *os.File) error {
	const pipeCapacity = 1 << 20
	raw, err := pipe.SyscallConn()
	if err = errors.Join(err, pipe.SetReadDeadline(time.Time{})); err != nil {
		return err
	}
	buffer, n := make([]byte, pipeCapacity), 0
	if err := raw.Read(func(fd uintptr) bool {
		n, _ = syscall.Read(int(fd), buffer) // an empty pipe gives EAGAIN and -1
		return true
	}); err != nil {
		return err
	}
	_, err = to.Write(buffer[:max(n, 0)])
	return err
}
