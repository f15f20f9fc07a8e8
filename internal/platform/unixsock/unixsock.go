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

// Listen replaces whatever is at path. Closing the listener leaves the file, which may be a successor's by then.
func Listen(path string) (net.Listener, error) {
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return shortened(path, func(address string) (net.Listener, error) {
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
	return shortened(path, func(address string) (net.Conn, error) { return net.Dial("unix", address) })
}

func shortened[T any](path string, open func(address string) (T, error)) (T, error) {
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

// maxAddress is what a socket address holds on macOS. Windows takes four bytes more.
const maxAddress = 103

// linked reaches a long path through a link to its folder, which is private and lasts only for the call.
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
		// Not wrapped: a missing temp folder must not be taken for a missing socket.
		return none, fmt.Errorf("%s is too long for a socket, and no link to it can be made (%s): set DISPATCH_HOME to a shorter path", path, err.Error())
	}
	return open(filepath.Join(short, "d", filepath.Base(path)))
}
