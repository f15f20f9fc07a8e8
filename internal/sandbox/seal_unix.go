//go:build unix

package sandbox

import (
	"os"
	"strconv"
	"syscall"
)

// SealDescriptors keeps the files that this process inherited, such as a launcher's locks and sockets, from passing
// on to its children, where they would reach through any sandbox.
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
