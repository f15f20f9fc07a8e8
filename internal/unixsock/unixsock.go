// Package unixsock opens unix sockets in folders whose path is longer than a
// socket address can hold.
package unixsock

import (
	"errors"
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
		return open(path)
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		var none T
		return none, err
	}
	defer dir.Close()
	return open("/proc/self/fd/" + strconv.Itoa(int(dir.Fd())) + "/" + filepath.Base(path))
}
