//go:build unix

package family

import (
	"errors"
	"syscall"
)

// Reap collects the children that have ended. It returns the exit of pid if that was one, and whether any are left.
func Reap(pid int) (exit *syscall.WaitStatus, left bool) {
	for {
		var status syscall.WaitStatus
		switch ended, err := syscall.Wait4(-1, &status, syscall.WNOHANG|waitAll, nil); {
		case errors.Is(err, syscall.EINTR):
		case err != nil || ended == 0:
			return exit, err == nil
		case ended == pid:
			exit = &status
		}
	}
}
