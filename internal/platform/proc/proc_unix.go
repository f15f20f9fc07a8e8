//go:build unix

package proc

import (
	"errors"
	"os"
	"os/exec"
	"syscall"
)

const (
	// Suffix ends the file name of a program.
	Suffix = ""
	// Shell is the system's POSIX shell.
	Shell = "/bin/sh"
	// HasPTY says whether a child can be given a terminal of its own.
	HasPTY = true
)

// Detach lets the command outlive this process's terminal, and gives it none.
func Detach(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} }

// OwnGroup keeps a Ctrl-C at this process's terminal from reaching the command.
func OwnGroup(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} }

func signalGroup(leader *os.Process, signal syscall.Signal) error {
	if err := syscall.Kill(-leader.Pid, signal); !errors.Is(err, syscall.ESRCH) {
		return err
	}
	return os.ErrProcessDone
}

// Pipe returns a pipe for a child's output, whose reader takes deadlines.
func Pipe() (reader, writer *os.File, err error) { return os.Pipe() }

// ReadNow reads what is in a Pipe whose deadline has passed, without waiting for more. It returns 0 if that is nothing.
func ReadNow(reader *os.File, into []byte) (n int, err error) {
	raw, err := reader.SyscallConn()
	if err != nil {
		return 0, err
	}
	err = raw.Control(func(fd uintptr) { n, _ = syscall.Read(int(fd), into) }) // an empty pipe gives EAGAIN and -1
	return max(n, 0), err
}
