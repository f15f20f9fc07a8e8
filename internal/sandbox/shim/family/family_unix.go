//go:build unix

package family

import (
	"errors"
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
		}
	}
}
