// Package reflink clones files and folders so that they share disk blocks until one side is written.
package reflink

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"

	"golang.org/x/sync/errgroup"
)

// Probe really clones a file in the empty folder dir. The error wraps errors.ErrUnsupported if the
// filesystem cannot.
func Probe(dir string) error {
	from := filepath.Join(dir, "probe")
	if err := os.WriteFile(from, make([]byte, 4096), 0o600); err != nil {
		return err
	}
	return file(from, from+"-clone")
}

// Tree clones the contents of the folder from into the folder to. It never falls back to copying.
func Tree(ctx context.Context, from, to string) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(2 * runtime.GOMAXPROCS(0))
	walked := filepath.WalkDir(from, func(path string, entry fs.DirEntry, err error) error {
		if err := errors.Join(err, ctx.Err()); err != nil {
			return err
		}
		target := to + path[len(from):]
		switch {
		case entry.IsDir():
			return os.MkdirAll(target, 0o777)
		case entry.Type() == fs.ModeSymlink:
			link, err := os.Readlink(path)
			if err != nil {
				return err
			}
			return os.Symlink(link, target)
		}
		group.Go(func() error { return file(path, target) })
		return nil
	})
	return errors.Join(group.Wait(), walked)
}

func file(from, to string) (err error) {
	src, err := os.Open(from)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, src.Close()) }()
	info, err := src.Stat()
	if err != nil {
		return err
	}
	dst, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, info.Mode().Perm())
	if err != nil {
		return err
	}
	// The old time keeps git from taking the file for one that may have changed with the index.
	return errors.Join(share(src, dst), dst.Close(), os.Chtimes(to, info.ModTime(), info.ModTime()))
}
