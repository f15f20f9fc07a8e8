// Package backup copies a data folder that has the embedded database and Temporal into one archive, and back.
// A server may go on working while its folder is copied.
package backup

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/durable"
	"github.com/dispatch/dispatch/internal/platform/home"
)

const (
	// format is the version of the archive's layout. It goes up when an older program could no longer restore an archive.
	format       = 1
	manifestFile = "backup.json"

	dispatchDatabase = "dispatch.db"
	temporalDatabase = "temporal/temporal.db"
)

// manifest is the first file of an archive.
type manifest struct {
	Format int `json:"format"`
}

// copiedFiles are the patterns of all that is copied from the data folder, after the databases.
//
// Their order keeps the backup of a running server consistent. Whatever refers to something is copied before the thing
// that it refers to. Since that thing was written first, it is sure to be there when its turn comes.
var copiedFiles = []string{
	"host", "secret", "token", "metrics-token", "prices.yaml", "temporal/key",
	"saved/runs", "saved/spaces", "mirrors/*/repo.git", "mirrors/*/lfs/objects",
}

// Write makes a new archive at path, which only its owner can read. It appears whole or not at all, and is on disk when Write returns.
func Write(ctx context.Context, dir home.Dir, path string) (err error) {
	path, err = filepath.Abs(path)
	if err != nil {
		return err
	}
	if _, err := os.Lstat(path); err == nil {
		return run.Invalidf("%s exists already: name a new file", path)
	}
	for _, name := range []string{dispatchDatabase, temporalDatabase} {
		if _, err := os.Stat(dir.Path(name)); errors.Is(err, fs.ErrNotExist) {
			return run.Invalidf("%s has no %s: set DISPATCH_HOME to the folder of a server with the embedded database and Temporal", dir, name)
		}
	}
	source, err := filepath.EvalSymlinks(string(dir))
	if err != nil {
		return fmt.Errorf("find the data folder: %w", err)
	}

	// The archive is put together beside its final place, so that it can be renamed there.
	scratch, err := os.MkdirTemp(filepath.Dir(path), ".dispatch-backup-")
	if err != nil {
		return fmt.Errorf("write beside %s: %w", path, err)
	}
	defer func() { err = errors.Join(err, os.RemoveAll(scratch)) }()
	if err := writeManifest(filepath.Join(scratch, manifestFile)); err != nil {
		return fmt.Errorf("write the backup's manifest: %w", err)
	}
	if err := snapshot(ctx, dir, home.Dir(scratch)); err != nil {
		return err
	}
	draft := filepath.Join(scratch, "archive.new")
	if err := writeArchive(ctx, draft, scratch, source); err != nil {
		return fmt.Errorf("write the archive: %w", err)
	}
	return durable.Rename(draft, path)
}

func writeManifest(path string) error {
	data, err := json.Marshal(manifest{Format: format})
	if err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o600)
}

// writeArchive writes a gzipped tar file to path, and syncs it. It takes the manifest and the databases from scratch,
// and all else from the data folder at source.
func writeArchive(ctx context.Context, path, scratch, source string) (err error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	// Most of the bytes are git's objects, which are compressed already.
	zipper, err := gzip.NewWriterLevel(file, gzip.BestSpeed)
	if err != nil {
		return err
	}
	archive := tar.NewWriter(zipper)

	databases := copier{to: archive, from: os.DirFS(scratch)}
	if err := databases.addAll(ctx, manifestFile, dispatchDatabase, temporalDatabase); err != nil {
		return err
	}
	files := copier{to: archive, from: os.DirFS(source)}
	if err := files.addAll(ctx, copiedFiles...); err != nil {
		return err
	}
	if err := archive.Close(); err != nil {
		return err
	}
	if err := zipper.Close(); err != nil {
		return err
	}
	return file.Sync()
}
