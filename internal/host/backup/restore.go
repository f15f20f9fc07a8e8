package backup

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/durable"
	"github.com/dispatch/dispatch/internal/platform/home"
)

// Restore fills an empty or missing data folder from the archive at file. The files are first put aside, where
// open must accept them. If anything fails, the folder stays empty.
func Restore(ctx context.Context, file string, dir home.Dir, open func(staged home.Dir) error) (err error) {
	archive, err := os.Open(file)
	if err != nil {
		return run.Invalidf("%v: name a file that `dispatch backup` wrote", err)
	}
	defer archive.Close()
	if dir.Held() {
		return run.Invalidf("a server is using %s: set DISPATCH_HOME to a new folder", dir)
	}
	if err := vacant(dir); err != nil { // a lock would change a folder that is somebody's
		return err
	}
	if err := durable.MkdirAll(string(dir)); err != nil {
		return err
	}
	unlock, err := dir.Lock(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, unlock()) }()
	if err := vacant(dir); err != nil {
		return err
	}
	staged := home.Dir(dir.Path("restoring"))
	defer func() { err = errors.Join(err, os.RemoveAll(string(staged))) }()
	if err := unpack(ctx, archive, staged); err != nil {
		return fmt.Errorf("%s cannot be restored: %w", file, err)
	}
	if err := open(staged); err != nil {
		return fmt.Errorf("%s cannot be restored: %w", file, err)
	}
	return moveIn(staged, dir)
}

// moveIn puts the staged files on disk, and then in their place.
func moveIn(staged, dir home.Dir) error {
	if err := durable.SyncTree(string(staged)); err != nil {
		return fmt.Errorf("sync the restored files: %w", err)
	}
	entries, err := os.ReadDir(string(staged))
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if err := os.Rename(staged.Path(entry.Name()), dir.Path(entry.Name())); err != nil {
			return err
		}
	}
	return durable.Sync(string(dir))
}

func vacant(dir home.Dir) error {
	entries, err := os.ReadDir(string(dir))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() != "lock" && e.Name() != "lost+found" }) {
		return run.Invalidf("%s is not empty: move it away, or set DISPATCH_HOME to a new folder", dir)
	}
	return err
}

func damaged(err error) error {
	return run.Invalidf("it is cut short, damaged or not a backup (%v): use another copy", err)
}

// unpack writes the archive's files to staged. The server fits saved work to its new folder when it starts.
func unpack(ctx context.Context, file io.Reader, staged home.Dir) error {
	zipped, err := gzip.NewReader(file)
	if err != nil {
		return damaged(err)
	}
	archive := tar.NewReader(zipped)
	if err := checkManifest(archive); err != nil {
		return err
	}
	if err := staged.Create(); err != nil {
		return err
	}
	root, err := os.OpenRoot(string(staged))
	if err != nil {
		return err
	}
	defer root.Close()
	for ctx.Err() == nil {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			// The checksum comes last.
			if _, err = io.Copy(io.Discard, zipped); err == nil {
				return nil
			}
		} else if err == nil {
			err = extract(root, header, archive)
		}
		if _, ofDisk := errors.AsType[*fs.PathError](err); ofDisk {
			return err
		} else if err != nil {
			return damaged(err)
		}
	}
	return ctx.Err()
}

func checkManifest(archive *tar.Reader) error {
	var m manifest
	header, err := archive.Next()
	if err == nil && header.Name != manifestFile {
		err = errors.New("it does not begin with " + manifestFile)
	}
	if err == nil {
		err = json.NewDecoder(io.LimitReader(archive, 1<<20)).Decode(&m)
	}
	if err != nil {
		return damaged(err)
	}
	if m.Format > format {
		return run.Invalidf("a newer Dispatch wrote it (format %d; this one knows %d): upgrade Dispatch", m.Format, format)
	}
	return nil
}

func extract(root *os.Root, header *tar.Header, content io.Reader) error {
	switch header.Typeflag {
	case tar.TypeDir:
		return root.MkdirAll(header.Name, 0o700)
	case tar.TypeReg:
		if err := root.MkdirAll(path.Dir(header.Name), 0o700); err != nil {
			return err
		}
		return create(root, header.Name, content)
	}
	return fmt.Errorf("%q is neither a file nor a folder", header.Name)
}

func create(root *os.Root, name string, content io.Reader) error {
	file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close())
}
