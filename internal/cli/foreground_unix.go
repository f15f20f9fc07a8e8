//go:build unix

package cli

import "golang.org/x/sys/unix"

// inForeground reports whether this process may read a terminal. A background job that tried would be stopped.
func inForeground(fd int) bool {
	foreground, err := unix.IoctlGetInt(fd, unix.TIOCGPGRP)
	if err != nil {
		return false
	}
	own, err := unix.Getpgid(0)
	return err == nil && own == foreground
}

// hasTypedAhead reports whether a line waits to be read from a terminal.
func hasTypedAhead(fd int) bool {
	var readable unix.FdSet
	readable.Set(fd)
	count, err := unix.Select(fd+1, &readable, nil, nil, &unix.Timeval{})
	return err == nil && count > 0
}
