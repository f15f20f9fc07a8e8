package disk

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"syscall"
)

// CopyPlain copies up to limit bytes of a regular file to w, and returns the file's info. The open function is
// os.OpenFile, or the OpenFile method of an os.Root.
//
// An agent may replace the file at any moment, for example with a named pipe. So the file is opened without blocking,
// and its type is checked on the open handle. Anything but a regular file is refused with fs.ErrInvalid.
func CopyPlain(w io.Writer, open func(string, int, fs.FileMode) (*os.File, error), name string, limit int64) (info fs.FileInfo, err error) {
	file, err := open(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	info, err = file.Stat()
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, &fs.PathError{Op: "read", Path: name, Err: fs.ErrInvalid}
	}
	_, err = io.Copy(w, io.LimitReader(file, limit))
	return info, err
}
