package disk

import (
	"errors"
	"os"
	"syscall"
)

// allocate extends a file with blocks that take real disk space, unlike those of a sparse file.
func allocate(file *os.File, offset, length int64) error {
	err := syscall.Fallocate(int(file.Fd()), 0, offset, length)
	if errors.Is(err, errors.ErrUnsupported) {
		return writeNoise(file, offset, length)
	}
	return os.NewSyscallError("fallocate", err)
}
