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

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/durable"
	"github.com/dispatch/dispatch/internal/platform/home"
)

// maxManifestBytes bounds how much of a file that claims to be the manifest is read.
const maxManifestBytes = 1 << 20

// Restore fills an empty or missing data folder from the archive at file. The files are first unpacked into a staging folder,
// on which prepare is called, and are moved into place only if that succeeds. If anything fails, the data folder stays empty.
func Restore(ctx context.Context, file string, dir home.Dir, prepare func(staged home.Dir) error) (err error) {
	archive, err := os.Open(file)
	if err != nil {
		return run.Invalidf("%v: name a file that `dispatch backup` wrote", err)
	}
	defer archive.Close()
	if dir.Held() {
		return run.Invalidf("a server is using %s: set DISPATCH_HOME to a new folder", dir)
	}
	// The folder is checked twice: before the lock, which would leave a file in somebody else's folder,
	// and again under it, since a server may have used the folder in between.
	if err := checkEmpty(dir); err != nil {
		return err
	}
	if err := durable.MkdirAll(string(dir)); err != nil {
		return fmt.Errorf("make the data folder: %w", err)
	}
	unlock, err := dir.Lock(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, unlock()) }()
	if err := checkEmpty(dir); err != nil {
		return err
	}

	staged := home.Dir(dir.Path("restoring"))
	defer func() { err = errors.Join(err, os.RemoveAll(string(staged))) }()
	if err := unpack(ctx, archive, staged); err != nil {
		return fmt.Errorf("%s cannot be restored: %w", file, err)
	}
	if err := prepare(staged); err != nil {
		return fmt.Errorf("%s cannot be restored: %w", file, err)
	}
	return moveIntoPlace(staged, dir)
}

// checkEmpty refuses a data folder that holds anything but a lock file, or the lost+found of a filesystem's root.
func checkEmpty(dir home.Dir) error {
	entries, err := os.ReadDir(string(dir))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("list the data folder: %w", err)
	}
	for _, entry := range entries {
		if entry.Name() != "lock" && entry.Name() != "lost+found" {
			return run.Invalidf("%s is not empty: move it away, or set DISPATCH_HOME to a new folder", dir)
		}
	}
	return nil
}

// moveIntoPlace syncs the staged files to the disk, and then moves them into the data folder.
func moveIntoPlace(staged, dir home.Dir) error {
	if err := durable.SyncTree(string(staged)); err != nil {
		return fmt.Errorf("sync the restored files: %w", err)
	}
	entries, err := os.ReadDir(string(staged))
	if err != nil {
		return fmt.Errorf("list the restored files: %w", err)
	}
	for _, entry := range entries {
		if err := os.Rename(staged.Path(entry.Name()), dir.Path(entry.Name())); err != nil {
			return fmt.Errorf("move the restored files into place: %w", err)
		}
	}
	return durable.Sync(string(dir))
}

// damaged tells the user that an archive cannot be read.
func damaged(err error) error {
	return run.Invalidf("it is cut short, damaged or not a backup (%v): use another copy", err)
}

// unpack writes an archive's files to staged. Saved work still holds the paths of the folder that it came from,
// which the first server corrects when it starts.
func unpack(ctx context.Context, file io.Reader, staged home.Dir) error {
	unzipped, err := gzip.NewReader(file)
	if err != nil {
		return damaged(err)
	}
	archive := tar.NewReader(unzipped)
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

	for {
		if err := ctx.Err(); err != nil {
			return err
		}
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return blameArchive(err)
		}
		if err := extract(root, header, archive); err != nil {
			return blameArchive(err)
		}
	}
	// Gzip's checksum comes after the end of the tar file, and is verified only when it is read.
	if _, err := io.Copy(io.Discard, unzipped); err != nil {
		return blameArchive(err)
	}
	return nil
}

// blameArchive reports an error as damage to the archive, unless it came from this machine's file system.
func blameArchive(err error) error {
	if _, ofFileSystem := errors.AsType[*fs.PathError](err); ofFileSystem {
		return err
	}
	return damaged(err)
}

// checkManifest reads an archive's first file, and refuses a format that this program does not know.
func checkManifest(archive *tar.Reader) error {
	header, err := archive.Next()
	if err != nil {
		return damaged(err)
	}
	if header.Name != manifestFile {
		return damaged(errors.New("it does not begin with " + manifestFile))
	}
	var found manifest
	if err := json.NewDecoder(io.LimitReader(archive, maxManifestBytes)).Decode(&found); err != nil {
		return damaged(err)
	}
	if found.Format > format {
		return run.Invalidf("a newer Dispatch wrote it (format %d; this one knows %d): upgrade Dispatch", found.Format, format)
	}
	return nil
}

// extract writes one entry of an archive below root, which keeps any name from leading out of the folder.
func extract(root *os.Root, header *tar.Header, content io.Reader) error {
	switch header.Typeflag {
	case tar.TypeDir:
		return root.MkdirAll(header.Name, 0o700)
	case tar.TypeReg:
		return extractFile(root, header.Name, content)
	}
	return fmt.Errorf("%q is neither a file nor a folder", header.Name)
}

func extractFile(root *os.Root, name string, content io.Reader) error {
	if err := root.MkdirAll(path.Dir(name), 0o700); err != nil {
		return err
	}
	file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close())
}
