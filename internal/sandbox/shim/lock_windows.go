package shim

import (
	"errors"
	"os"
	"os/exec"
	"syscall"
	"unsafe"

	"golang.org/x/sys/windows"
)

const (
	errLocked  = windows.ERROR_SHARING_VIOLATION
	errRefused = windows.WSAECONNREFUSED
	errReset   = windows.WSAECONNRESET
	errBroken  = windows.WSAECONNABORTED
)

// folderLock is a file that is opened without sharing. Unlike a locked byte range, such a lock passes to a child with the
// handle.
type folderLock struct {
	name      *uint16
	exclusive bool
	handle    windows.Handle
}

// openLock prepares the lock, without taking it. The file is created only for an exclusive lock.
func openLock(path string, exclusive bool) (*folderLock, error) {
	if _, err := os.Stat(path); !exclusive && errors.Is(err, os.ErrNotExist) {
		return nil, err
	}
	name, err := windows.UTF16PtrFromString(path)
	return &folderLock{name, exclusive, windows.InvalidHandle}, err
}

func (l *folderLock) try() (err error) {
	var share uint32
	if !l.exclusive {
		share = windows.FILE_SHARE_READ
	}
	inheritable := windows.SecurityAttributes{InheritHandle: 1}
	inheritable.Length = uint32(unsafe.Sizeof(inheritable))
	l.handle, err = windows.CreateFile(l.name, windows.GENERIC_READ, share, &inheritable, windows.OPEN_ALWAYS, windows.FILE_ATTRIBUTE_NORMAL, 0)
	return err
}

func (l *folderLock) Close() error {
	if l.handle == windows.InvalidHandle {
		return nil
	}
	return windows.CloseHandle(l.handle)
}

func handOver(cmd *exec.Cmd, lock *folderLock, ready *os.File) {
	// Without TMP, the link that shortens a socket's path would be made in the Windows folder.
	cmd.Env = append(cmd.Env, "TMP="+os.TempDir())
	cmd.Stdout = ready
	cmd.SysProcAttr.AdditionalInheritedHandles = []syscall.Handle{syscall.Handle(lock.handle)}
}
