//go:build unix

package proc

import (
	"bytes"
	"fmt"
	"os"
	"syscall"
)

// Alive reports whether a process of this user has the given id, and has not ended.
func Alive(pid int) bool {
	// A process that has ended still takes signals until its parent reaps it, which in a container may be never.
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	return syscall.Kill(pid, 0) == nil && !bytes.Contains(status, []byte("\nState:\tZ"))
}
