//go:build unix

package sandbox

import (
	"os"
	"strconv"
	"syscall"
)

// SealDescriptors marks every descriptor that this process inherited as close-on-exec. Otherwise a launcher's locks and
// sockets would pass on to the children, who could use them from inside any sandbox.
func SealDescriptors() error {
	folder, err := os.Open(descriptors)
	if err != nil {
		return err
	}
	defer folder.Close()
	names, err := folder.Readdirnames(0)
	for _, name := range names {
		if fd, err := strconv.Atoi(name); err == nil && fd > syscall.Stderr {
			syscall.CloseOnExec(fd)
		}
	}
	return err
}
