package priority

import "golang.org/x/sys/unix"

const (
	ioThread = 1
	// ioLowest is the last level of the best-effort class. The idle class could starve for good.
	ioLowest = 2<<13 | 7
)

// lowerThread declines the main thread, which stands for the whole process.
// Where the system refuses, the work only runs at the usual priority.
func lowerThread() bool {
	thread := unix.Gettid()
	if thread == unix.Getpid() {
		return false
	}
	_ = unix.Setpriority(unix.PRIO_PROCESS, thread, 19)
	_, _, _ = unix.Syscall(unix.SYS_IOPRIO_SET, ioThread, uintptr(thread), ioLowest)
	return true
}
