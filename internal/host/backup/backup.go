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
	// format changes when an older program could no longer restore an archive.
	format       = 1
	manifestFile = "backup.json"

	ourDatabase      = "dispatch.db"
	temporalDatabase = "temporal/temporal.db"
)

// manifest is an archive's first file.
type manifest struct {
	Format int `json:"format"`
}

// kept is all that is copied besides the databases. Whatever refers to something comes before it,
// so that what is written meanwhile can only add to the copy.
var kept = []string{
	"host", "secret", "token", "metrics-token", "prices.yaml", "temporal/key",
	"saved/runs", "saved/spaces", "mirrors/*/repo.git", "mirrors/*/lfs/objects",
}

// Write makes a new archive at path, which only its owner can read. It appears whole or not at all, and is on disk when Write returns.
func Write(ctx context.Context, dir home.Dir, path string) (err error) {
	if path, err = filepath.Abs(path); err != nil {
		return err
	}
	if _, err := os.Lstat(path); err == nil {
		return run.Invalidf("%s exists already: name a new file", path)
	}
	for _, name := range []string{ourDatabase, temporalDatabase} {
		if _, err := os.Stat(dir.Path(name)); errors.Is(err, fs.ErrNotExist) {
			return run.Invalidf("%s has no %s: set DISPATCH_HOME to the folder of a server with the embedded database and Temporal", dir, name)
		}
	}
	source, err := filepath.EvalSymlinks(string(dir))
	if err != nil {
		return err
	}
	scratch, err := os.MkdirTemp(filepath.Dir(path), ".dispatch-backup-")
	if err != nil {
		return fmt.Errorf("write beside %s: %w", path, err)
	}
	defer func() { err = errors.Join(err, os.RemoveAll(scratch)) }()
	description, err := json.Marshal(manifest{Format: format})
	if err != nil {
		return err
	}
	if err := errors.Join(os.WriteFile(filepath.Join(scratch, manifestFile), description, 0o600), snapshot(ctx, dir, home.Dir(scratch))); err != nil {
		return err
	}
	file, err := os.OpenFile(filepath.Join(scratch, "archive.new"), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	if err := errors.Join(pack(ctx, file, scratch, source), file.Sync(), file.Close()); err != nil {
		return err
	}
	return durable.Rename(file.Name(), path)
}

func pack(ctx context.Context, file *os.File, scratch, source string) error {
	// Most of the bytes are git's, and compressed already.
	zipper, err := gzip.NewWriterLevel(file, gzip.BestSpeed)
	if err != nil {
		return err
	}
	archive := tar.NewWriter(zipper)
	if err := (copier{archive, os.DirFS(scratch)}).addAll(ctx, manifestFile, ourDatabase, temporalDatabase); err != nil {
		return err
	}
	return errors.Join(copier{archive, os.DirFS(source)}.addAll(ctx, kept...), archive.Close(), zipper.Close())
}
