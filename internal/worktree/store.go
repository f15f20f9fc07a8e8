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

// parallelSyncs is how many files are synced at once. A journaling filesystem serves them with one commit.
const parallelSyncs = 16

// syncedStore runs git in a store so that it syncs each loose object before it gives it its name, as it always does
// with a pack. Git never writes an object again that seems to be there, so a torn one would stay.
func syncedStore(dir string) git.Git {
	return git.Bare(dir).Configured("core.fsync=loose-object")
}

// openStore makes a repo's store if it has none, and otherwise clears what a killed save left in it.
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
		return err
	}
	if err := syncChanged(aside, time.Time{}); err != nil {
		return err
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

// lastSynced is a time before which all that is in a space's stores has been synced: a save syncs them before it
// writes its manifest. It is earlier than now even if the clock has been set back. Call it before writing to a store.
func (m *Manager) lastSynced(spaceID string) time.Time {
	info, err := os.Stat(m.latestFile(spaceID))
	if err != nil {
		return time.Time{}
	}
	if now := time.Now().Add(-time.Second); now.Before(info.ModTime()) { // file times come from a coarser clock
		return now
	}
	return info.ModTime()
}

// sealStore gives each tip of a repo's work a ref, and puts on disk all that its store has gained since a time.
func (m *Manager) sealStore(spaceID string, r repo, since time.Time) error {
	dir := m.storeDir(spaceID, r)
	if err := removeTemporaryFiles(dir); err != nil {
		return err
	}
	if err := syncChanged(filepath.Join(dir, "objects"), since); err != nil {
		return fmt.Errorf("sync the saved objects: %w", err)
	}
	// All refs go into one file, which takes one sync however many there are.
	path := filepath.Join(dir, "packed-refs")
	old, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	var added strings.Builder
	for _, id := range r.ownTips() {
		if line := id + " refs/pins/" + id + "\n"; !strings.Contains(string(old), line) {
			added.WriteString(line)
		}
	}
	if added.Len() == 0 {
		return nil
	}
	// A header that git wrote would promise that the lines are sorted.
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
		if errors.Is(err, fs.ErrNotExist) && path != dir { // a temporary file of a diff
			return nil
		}
		if err == nil && !info.ModTime().Before(since) && !strings.HasPrefix(info.Name(), "tmp_") {
			syncs.Go(func() error { return durable.Sync(path) })
		}
		return err
	})
	return errors.Join(err, syncs.Wait())
}

// writeSaved writes the manifest of a save, and returns once it is on disk under its name.
func writeSaved(path string, mf manifest) error {
	data, err := json.Marshal(mf)
	if err != nil {
		return err
	}
	return durable.WriteFile(path, data)
}
