package disk

import (
	"errors"
	"os"
	"syscall"
)

// allocate extends a file by blocks that are really its own.
func allocate(file *os.File, offset, length int64) error {
	err := syscall.Fallocate(int(file.Fd()), 0, offset, length)
	if errors.Is(err, errors.ErrUnsupported) {
		return writeNoise(file, offset, length)
	}
	return os.NewSyscallError("fallocate", err)
}
