//go:build unix

package monitor

import (
	"runtime"
	"sync"
	"syscall"
	"time"
)

// reapedCPU returns the CPU time of the children that this process has waited for.
func reapedCPU() time.Duration {
	var used syscall.Rusage
	if syscall.Getrusage(syscall.RUSAGE_CHILDREN, &used) != nil {
		return 0
	}
	return time.Duration(used.Utime.Nano() + used.Stime.Nano())
}

// reserveThreads creates the threads that this process may need later. Once a fork bomb has reached the kernel's limit, no
// thread can be created, and Go's runtime would crash. The runtime keeps idle threads for good.
func reserveThreads() {
	const spare = 6
	var made sync.WaitGroup
	made.Add(spare)
	for range spare {
		go func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			made.Done()
			made.Wait()
		}()
	}
	made.Wait()
}
