package disk

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"syscall"
)

// CopyPlain copies up to limit bytes of a file that an agent may be replacing, which open opens:
// os.OpenFile, or that of an os.Root. It refuses all but a plain file, and never waits on a pipe.
func CopyPlain(w io.Writer, open func(string, int, fs.FileMode) (*os.File, error), name string, limit int64) (info fs.FileInfo, err error) {
	file, err := open(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	if info, err = file.Stat(); err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, &fs.PathError{Op: "read", Path: name, Err: fs.ErrInvalid}
	}
	_, err = io.Copy(w, io.LimitReader(file, limit))
	return info, err
}
