package machine

import (
	"unsafe"

	"golang.org/x/sys/windows"

	"github.com/dispatch/dispatch/internal/core/run"
)

// memoryStatus has the layout of the Windows type MEMORYSTATUSEX. Only the sizes of physical memory are read.
type memoryStatus struct {
	length, _   uint32
	total, free uint64
	_           [5]uint64
}

var globalMemoryStatus = windows.NewLazySystemDLL("kernel32.dll").NewProc("GlobalMemoryStatusEx")

func memory() (total, free run.Size, err error) {
	status := memoryStatus{length: uint32(unsafe.Sizeof(memoryStatus{}))}
	if ok, _, err := globalMemoryStatus.Call(uintptr(unsafe.Pointer(&status))); ok == 0 {
		return 0, 0, err
	}
	return run.Size(status.total), run.Size(status.free), nil
}

// maxProcesses returns the usual limit of Linux, because Windows states none.
func maxProcesses() int { return 32768 }
