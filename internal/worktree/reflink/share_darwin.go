package reflink

import (
	"context"
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// Name is what this system calls the technique.
const Name = "clonefile"

// Tree makes the new folder to a clone of from, in one call. It never falls back to copying.
func Tree(_ context.Context, from, to string) error {
	err := unix.Clonefile(from, to, unix.CLONE_NOFOLLOW)
	// ENOTSUP already matches errors.ErrUnsupported.
	if errors.Is(err, unix.EXDEV) {
		err = errors.ErrUnsupported
	}
	return os.NewSyscallError("clonefile", err)
}
