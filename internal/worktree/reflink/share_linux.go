package reflink

import (
	"context"
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// Name is what this system calls the technique.
const Name = "reflink"

// Tree clones the folder from to the new folder to. It never falls back to copying. The files get the present time, so that
// git rereads any of them that could still change within the same second.
func Tree(ctx context.Context, from, to string) error { return walk(ctx, from, to, share) }

func share(src, dst *os.File, _ os.FileInfo) error {
	err := unix.IoctlFileClone(int(dst.Fd()), int(src.Fd()))
	if errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENOTTY) || errors.Is(err, unix.EXDEV) || errors.Is(err, unix.EPERM) {
		err = errors.ErrUnsupported
	}
	return os.NewSyscallError("FICLONE", err)
}
