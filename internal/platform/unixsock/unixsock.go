// Package unixsock opens unix sockets in folders whose path is longer than a
// socket address can hold.
package unixsock

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
)

// Listen creates a socket at path, replacing whatever is there. Closing the listener does not remove the file,
// because a newer listener may have replaced it by then.
func Listen(path string) (net.Listener, error) {
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return withShortAddress(path, func(address string) (net.Listener, error) {
		listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: address, Net: "unix"})
		if err != nil {
			return nil, err
		}
		listener.SetUnlinkOnClose(false)
		return listener, nil
	})
}

// Dial connects to the socket at path.
func Dial(path string) (net.Conn, error) {
	return withShortAddress(path, func(address string) (net.Conn, error) { return net.Dial("unix", address) })
}

// withShortAddress calls open with a short address for the socket at path. On Linux, the address goes through
// an open descriptor of the socket's folder.
func withShortAddress[T any](path string, open func(address string) (T, error)) (T, error) {
	if runtime.GOOS != "linux" {
		return linked(path, open)
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		var none T
		return none, err
	}
	defer dir.Close()
	return open("/proc/self/fd/" + strconv.Itoa(int(dir.Fd())) + "/" + filepath.Base(path))
}

// maxAddress is the longest path that a socket address holds on macOS. Windows allows four bytes more.
const maxAddress = 103

// linked calls open with path if that is short enough. Otherwise it goes through a symbolic link to the socket's folder,
// which it keeps in a private temporary folder for the length of the call.
func linked[T any](path string, open func(address string) (T, error)) (none T, err error) {
	if len(path) <= maxAddress {
		return open(path)
	}
	dir, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return none, err
	}
	short, err := os.MkdirTemp("", "sock")
	if err == nil {
		defer os.RemoveAll(short)
		err = os.Symlink(dir, filepath.Join(short, "d"))
	}
	if err != nil {
		// The error is not wrapped, or callers would take a missing temporary folder for a missing socket.
		return none, fmt.Errorf("%s is too long for a socket, and no link to it can be made (%s): set DISPATCH_HOME to a shorter path", path, err.Error())
	}
	return open(filepath.Join(short, "d", filepath.Base(path)))
}
