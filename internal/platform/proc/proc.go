// Package proc holds what differs between operating systems in starting, reading and ending a child process.
package proc

import (
	"os/exec"
	"syscall"
)

// CancelAsGroup detaches the command. When its context ends, the command and all the processes that it started get signal.
// Windows has no signals, so there they are killed whichever signal is given.
func CancelAsGroup(cmd *exec.Cmd, signal syscall.Signal) {
	Detach(cmd)
	cmd.Cancel = func() error { return signalGroup(cmd.Process, signal) }
}
