//go:build unix

package family

import (
	"errors"
	"os/exec"
	"sync"
	"syscall"
)

// Reap waits for all the children that have ended, without blocking. It returns the status of pid if that was one of
// them, and whether any children are left.
func Reap(pid int) (exit *syscall.WaitStatus, left bool) {
	for {
		var status syscall.WaitStatus
		ended, err := syscall.Wait4(-1, &status, syscall.WNOHANG|waitAll, nil)
		switch {
		case errors.Is(err, syscall.EINTR):
			continue
		case err != nil:
			return exit, false
		case ended == 0:
			return exit, true
		case ended == pid:
			exit = &status
		default:
			notifyWaiter(ended, status)
		}
	}
}

// waiters holds a channel for each living process of Start, by its pid. Like the children themselves, it belongs to the whole process.
var waiters = struct {
	sync.Mutex
	byPID map[int]chan int
}{byPID: map[int]chan int{}}

// Start starts a command in a session of its own, and returns a channel that receives its exit status. It is for a process that
// calls Reap, and where cmd.Wait would therefore not work. The command's standard streams must be files.
func Start(cmd *exec.Cmd) (pid int, exited <-chan int, err error) {
	cmd.Env = Marked(cmd.Env)
	cmd.SysProcAttr = AgentAttributes()

	// The lock keeps a command that ends at once from being reaped before it is known.
	waiters.Lock()
	defer waiters.Unlock()
	if err := cmd.Start(); err != nil {
		return 0, nil, err
	}
	pid = cmd.Process.Pid
	status := make(chan int, 1)
	waiters.byPID[pid] = status
	return pid, status, cmd.Process.Release()
}

// KillGroup kills a process of Start with all that it has started in its group, unless it has ended already.
func KillGroup(pid int) {
	waiters.Lock()
	defer waiters.Unlock()
	if waiters.byPID[pid] != nil {
		_ = syscall.Kill(-pid, syscall.SIGKILL) // It may be ending just now.
	}
}

func notifyWaiter(pid int, status syscall.WaitStatus) {
	waiters.Lock()
	defer waiters.Unlock()
	if waiter := waiters.byPID[pid]; waiter != nil {
		delete(waiters.byPID, pid)
		waiter <- ExitCode(status)
	}
}

// ExitCode returns a process's exit status or, as a shell would, 128 plus the number of the signal that killed it.
func ExitCode(status syscall.WaitStatus) int {
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}
