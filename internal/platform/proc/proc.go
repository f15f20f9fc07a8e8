// Package proc holds what differs between operating systems in starting, reading and ending a child process.
package proc

import (
	"os/exec"
	"syscall"
)

// CancelAsGroup detaches the command, and makes the end of its context reach the processes that it starts too.
// Windows has no signals, and kills whichever is named.
func CancelAsGroup(cmd *exec.Cmd, signal syscall.Signal) {
	Detach(cmd)
	cmd.Cancel = func() error { return signalGroup(cmd.Process, signal) }
}
