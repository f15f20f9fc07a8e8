// Package reflink clones files and folders so that they share disk blocks until one side is written.
package reflink

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/dispatch/dispatch/internal/platform/priority"
)

// Probe tries to clone a file in the empty folder dir. The error wraps errors.ErrUnsupported if the filesystem cannot.
func Probe(dir string) error {
	from := filepath.Join(dir, "probe")
	if err := errors.Join(os.Mkdir(from, 0o700), os.WriteFile(filepath.Join(from, "file"), make([]byte, 4096), 0o600)); err != nil {
		return err
	}
	return Tree(context.Background(), from, from+"-clone")
}

// Copy copies the folder from to the new folder to, on any filesystem. Files keep their times, symlinks stay symlinks, and
// sockets, pipes and devices are left out. On Linux the copies share their blocks where the filesystem allows.
func Copy(ctx context.Context, from, to string) error {
	return walk(ctx, from, to, func(src, dst *os.File, info fs.FileInfo) error {
		_, err := io.Copy(dst, src)
		return errors.Join(err, os.Chtimes(dst.Name(), info.ModTime(), info.ModTime()))
	})
}

// filler gives the new file dst the content of src. info is the status of src.
type filler func(src, dst *os.File, info fs.FileInfo) error

// walker copies a tree of folders in parallel. Each folder gets one goroutine, since the kernel adds files to a folder one
// at a time anyway.
type walker struct {
	group *errgroup.Group
	fill  filler
}

func walk(ctx context.Context, from, to string, fill filler) error {
	group, inner := errgroup.WithContext(ctx)
	group.SetLimit(priority.Workers(ctx))
	if info, err := os.Lstat(from); err == nil && info.Mode().IsRegular() {
		return walker{group, fill}.file(from, to)
	}
	err := walker{group, fill}.folder(inner, from, to)
	return errors.Join(group.Wait(), err)
}

func (w walker) folder(ctx context.Context, from, to string) error {
	entries, err := os.ReadDir(from)
	if err != nil {
		return err
	}
	if err := os.Mkdir(to, 0o777); err != nil {
		return err
	}
	for _, entry := range entries {
		from, to := from+"/"+entry.Name(), to+"/"+entry.Name()
		switch entry.Type() {
		case fs.ModeDir:
			descend := func() error { return w.folder(ctx, from, to) }
			if !w.group.TryGo(descend) {
				err = descend()
			}
		case fs.ModeSymlink:
			var link string
			if link, err = os.Readlink(from); err == nil {
				err = os.Symlink(link, to)
			}
		case 0: // A regular file.
			err = w.file(from, to)
		}
		if err := errors.Join(err, ctx.Err()); err != nil {
			return err
		}
	}
	return nil
}

func (w walker) file(from, to string) (err error) {
	// Without O_NONBLOCK, Go makes four more system calls for each file, to set that flag and to clear it again.
	src, err := os.OpenFile(from, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, src.Close()) }()
	info, err := src.Stat()
	if err != nil {
		return err
	}
	dst, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL|syscall.O_NONBLOCK, info.Mode().Perm())
	if err != nil {
		return err
	}
	return errors.Join(w.fill(src, dst, info), dst.Close())
}
