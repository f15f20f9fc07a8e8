package machine

import (
	"golang.org/x/sys/unix"

	"github.com/dispatch/dispatch/internal/core/run"
)

func memory() (total, free run.Size, err error) {
	bytes, err := unix.SysctlUint64("hw.memsize")
	if err != nil {
		return 0, 0, err
	}
	percentFree, err := unix.SysctlUint32("kern.memorystatus_level")
	if err != nil {
		return 0, 0, err
	}
	return run.Size(bytes), run.Size(bytes / 100 * uint64(percentFree)), nil
}

func maxProcesses() int {
	most, err := unix.SysctlUint32("kern.maxprocperuid")
	if err != nil {
		return 1333 // This is the default on the smallest Macs.
	}
	return int(most)
}
