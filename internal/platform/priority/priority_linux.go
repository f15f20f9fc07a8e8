package priority

import "golang.org/x/sys/unix"

const (
	// ioThread is IOPRIO_WHO_PROCESS, with which ioprio_set applies to a single thread.
	ioThread = 1
	// ioLowest is the lowest level of the best-effort I/O class. Work in the idle class might never get to the disk.
	ioLowest = 2<<13 | 7
	// niceLowest is the lowest CPU priority.
	niceLowest = 19
)

// lowerThread lowers the CPU and I/O priority of the calling thread. On the main thread, whose priority stands for that of
// the whole process, it does nothing and reports false. Errors are ignored: the work then runs at normal priority.
func lowerThread() bool {
	thread := unix.Gettid()
	if thread == unix.Getpid() {
		return false
	}
	_ = unix.Setpriority(unix.PRIO_PROCESS, thread, niceLowest)
	_, _, _ = unix.Syscall(unix.SYS_IOPRIO_SET, ioThread, uintptr(thread), ioLowest)
	return true
}
