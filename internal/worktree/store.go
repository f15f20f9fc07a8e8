package worktree

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/dispatch/dispatch/internal/platform/durable"
	"github.com/dispatch/dispatch/internal/platform/git"
)

// parallelSyncs is how many files are synced at once. A journaling filesystem can serve concurrent syncs with one
// write of its journal.
const parallelSyncs = 16

// syncedStore returns a git for a store that syncs each loose object before giving it its final name, as git always does for
// packs. Git never rewrites an object whose file exists, so one that a power cut had truncated would stay broken for good.
func syncedStore(dir string) git.Git {
	return git.Bare(dir).Configured("core.fsync=loose-object")
}

// openStore creates a repo's store if it has none. Otherwise it clears the locks and temporary files that a killed save may
// have left there.
func (m *Manager) openStore(ctx context.Context, spaceID string, r repo) error {
	dir := m.storeDir(spaceID, r)
	if err := git.ClearLocks(dir, "."); !errors.Is(err, fs.ErrNotExist) {
		return errors.Join(err, removeTemporaryFiles(dir))
	}
	scratch, err := m.bin.Scratch()
	if err != nil {
		return err
	}
	defer m.bin.Release(scratch)
	aside := filepath.Join(scratch, "store")
	if err := m.mirrors.InitBare(ctx, r.Mirror, aside); err != nil {
		return fmt.Errorf("create the store: %w", err)
	}
	if err := syncChanged(aside, time.Time{}); err != nil {
		return fmt.Errorf("sync the new store: %w", err)
	}
	if err := durable.MkdirAll(filepath.Dir(dir)); err != nil {
		return err
	}
	return durable.Rename(aside, dir)
}

// removeTemporaryFiles deletes the partial packs and objects that git leaves in a store when it fails.
func removeTemporaryFiles(store string) error {
	names, err := fs.Glob(os.DirFS(store), "objects/*/tmp_*")
	for _, name := range names {
		err = errors.Join(err, os.RemoveAll(filepath.Join(store, name)))
	}
	return err
}

// lastSynced returns a time such that every older file in a space's stores is known to be on disk. That is the time of
// the latest manifest, because a save syncs the stores before it writes its manifest.
//
// The result is always in the past, even if the clock has been set back, so that the files about to be written count
// as newer. Call it before writing to a store.
func (m *Manager) lastSynced(spaceID string) time.Time {
	info, err := os.Stat(m.latestFile(spaceID))
	if err != nil {
		return time.Time{}
	}
	// The second allows for file times coming from a coarser clock than time.Now.
	if justNow := time.Now().Add(-time.Second); justNow.Before(info.ModTime()) {
		return justNow
	}
	return info.ModTime()
}

// syncStore syncs all that a repo's store has gained since the given time, and gives each tip of its work a ref.
func (m *Manager) syncStore(spaceID string, r repo, since time.Time) error {
	dir := m.storeDir(spaceID, r)
	if err := removeTemporaryFiles(dir); err != nil {
		return err
	}
	if err := syncChanged(filepath.Join(dir, "objects"), since); err != nil {
		return fmt.Errorf("sync the saved objects: %w", err)
	}
	// The refs go straight into packed-refs, which takes one sync however many there are.
	path := filepath.Join(dir, "packed-refs")
	old, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	var added strings.Builder
	for _, id := range r.ownTips() {
		line := id + " refs/pins/" + id + "\n"
		if !strings.Contains(string(old), line) {
			added.WriteString(line)
		}
	}
	if added.Len() == 0 {
		return nil
	}
	// Drop a header that git may have written. It promises that the lines are sorted, and they no longer are.
	if strings.HasPrefix(string(old), "#") {
		old = old[strings.IndexByte(string(old), '\n')+1:]
	}
	return durable.WriteFile(path, append(old, added.String()...))
}

// syncChanged syncs the files and folders under dir that have changed since a time.
func syncChanged(dir string, since time.Time) error {
	var syncs errgroup.Group
	syncs.SetLimit(parallelSyncs)
	err := filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if errors.Is(err, fs.ErrNotExist) && path != dir {
			// A diff that runs at the same time has removed its temporary file.
			return nil
		}
		if err == nil && !info.ModTime().Before(since) && !strings.HasPrefix(info.Name(), "tmp_") {
			syncs.Go(func() error { return durable.Sync(path) })
		}
		return err
	})
	return errors.Join(err, syncs.Wait())
}

// writeManifestDurably writes the manifest of a save, and returns only once both the file and its name are on disk.
func writeManifestDurably(path string, mf manifest) error {
	data, err := json.Marshal(mf)
	if err != nil {
		return err
	}
	return durable.WriteFile(path, data)
}
