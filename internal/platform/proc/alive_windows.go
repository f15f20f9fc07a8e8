package proc

import "os"

// Alive reports whether a process of this user has the given id, and has not ended.
func Alive(pid int) bool {
	process, err := os.FindProcess(pid)
	return err == nil && process.Release() == nil
}
