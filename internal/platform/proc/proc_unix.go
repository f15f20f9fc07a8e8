//go:build unix

package proc

import (
	"errors"
	"os"
	"os/exec"
	"syscall"
)

const (
	// Suffix is the extension of a program's file name.
	Suffix = ""
	// Shell is the system's POSIX shell.
	Shell = "/bin/sh"
	// HasPTY says whether a child can be given a terminal of its own.
	HasPTY = true
)

// Detach starts the command in a session of its own. It has no terminal, and outlives that of this process.
func Detach(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} }

// OwnGroup keeps a Ctrl-C at this process's terminal from reaching the command.
func OwnGroup(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} }

// signalGroup sends a signal to the process group that leader heads.
func signalGroup(leader *os.Process, signal syscall.Signal) error {
	err := syscall.Kill(-leader.Pid, signal)
	if errors.Is(err, syscall.ESRCH) {
		return os.ErrProcessDone
	}
	return err
}

// Pipe returns a pipe for a child's output. Its reading end supports deadlines.
func Pipe() (reader, writer *os.File, err error) { return os.Pipe() }

// ReadNow reads what is left in a Pipe whose read deadline has passed, without waiting for more. It returns 0 if the pipe is empty.
func ReadNow(reader *os.File, into []byte) (n int, err error) {
	raw, err := reader.SyscallConn()
	if err != nil {
		return 0, err
	}
	err = raw.Control(func(fd uintptr) {
		n, _ = syscall.Read(int(fd), into) // An empty pipe gives -1 and EAGAIN.
	})
	return max(n, 0), err
}
