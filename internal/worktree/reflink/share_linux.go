package reflink

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

func share(src, dst *os.File) error {
	err := unix.IoctlFileClone(int(dst.Fd()), int(src.Fd()))
	if errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENOTTY) || errors.Is(err, unix.EXDEV) || errors.Is(err, unix.EPERM) {
		err = errors.ErrUnsupported
	}
	return os.NewSyscallError("FICLONE", err)
}
