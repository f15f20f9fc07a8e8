package worktree

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// released is the time of last use that Purge gives a mirror, so that it goes as soon as nothing needs it. Its next use replaces that.
var released = time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC)

// RemoveIf is Remove if allowed agrees. Nothing else has the space's files from before that is asked until they are gone,
// so allowed may be a database transaction, and need not wait for them itself.
func (m *Manager) RemoveIf(ctx context.Context, spaceID string, allowed func() (bool, error)) error {
	release, err := m.takeSpace(ctx, spaceID)
	if err != nil {
		return err
	}
	defer release()
	if ok, err := allowed(); err != nil || !ok {
		return err
	}
	return m.bin.Discard(m.root(spaceID))
}

// SavedSpaces lists the ids of the spaces that have saved work here.
func (m *Manager) SavedSpaces() (ids []string, err error) {
	entries, err := os.ReadDir(m.savedDir(""))
	for _, entry := range entries {
		ids = append(ids, entry.Name())
	}
	return ids, err
}

// Purge deletes a space's folder and all its saved work, and releases the mirrors that they were based on: see PruneReleased.
// If it is interrupted, Spaces or SavedSpaces still lists the space, and it can be repeated.
func (m *Manager) Purge(ctx context.Context, spaceID string) error {
	release, err := m.takeSpace(ctx, spaceID)
	if err != nil {
		return err
	}
	defer release()
	runFiles, mirrorKeys, err := m.savesOf(spaceID)
	if err != nil {
		return fmt.Errorf("find the saves of the space: %w", err)
	}
	if err := m.releaseMirrors(ctx, mirrorKeys); err != nil {
		return fmt.Errorf("release the space's mirrors: %w", err)
	}
	for _, file := range runFiles {
		if err := os.Remove(file); err != nil {
			return err
		}
	}
	if err := m.bin.Discard(m.root(spaceID)); err != nil {
		return err
	}
	if err := m.bin.Discard(m.savedDir(spaceID)); err != nil {
		return err
	}
	return m.dropShelvesOnlyOf(mirrorKeys)
}

// PruneReleased deletes the mirrors that Purge has released, unless another space's tree or saved work needs them.
// Like Prune it gives way to other work, and leaves the rest to its next call.
func (m *Manager) PruneReleased(ctx context.Context) error {
	return m.Prune(ctx, released.Add(time.Hour))
}

// savesOf returns the manifest files of a space's runs, and the keys of all the mirrors that the space has borrowed from.
// A manifest that cannot be read names no space, and is passed over: damage to one space must not keep another from going.
func (m *Manager) savesOf(spaceID string) (runFiles []string, mirrorKeys map[string]bool, err error) {
	runsDir := filepath.Dir(m.runFile("any"))
	entries, err := os.ReadDir(runsDir)
	if err != nil {
		return nil, nil, err
	}
	mirrorKeys = map[string]bool{}
	belongs := func(file string) bool {
		mf, _, err := readManifest(file)
		if err != nil || mf.Space != spaceID {
			return false
		}
		for _, r := range mf.Repos {
			mirrorKeys[r.Mirror.Key] = true
		}
		return true
	}
	belongs(filepath.Join(m.root(spaceID), manifestFile))
	belongs(m.latestFile(spaceID))
	for _, entry := range entries {
		if file := filepath.Join(runsDir, entry.Name()); belongs(file) {
			runFiles = append(runFiles, file)
		}
	}
	return runFiles, mirrorKeys, nil
}

// releaseMirrors waits for a prune under way, which relies on a mirror's time of last use never going back.
func (m *Manager) releaseMirrors(ctx context.Context, keys map[string]bool) error {
	done, err := m.spaces.Take(ctx, pruneLock)
	if err != nil {
		return err
	}
	defer done()
	for key := range keys {
		if err := os.Chtimes(m.mirrors.Dir(key), time.Time{}, released); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// dropShelvesOnlyOf ends the pool of each of the given mirrors that no space has a tree of. A pool would keep its mirror for a day.
func (m *Manager) dropShelvesOnlyOf(keys map[string]bool) error {
	inUse, err := m.mirrorsOfSpaces()
	if err != nil {
		return err
	}
	m.pool.Lock()
	defer m.pool.Unlock()
	for _, s := range slices.Clone(m.pool.shelves) {
		if key := s.order.plan.parts[0].mirror.Key; keys[key] && !inUse[key] {
			m.pool.drop(s)
		}
	}
	return nil
}
