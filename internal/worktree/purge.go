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

// releasedTime is the time of last use that Purge gives a mirror. It is so old that the mirror is pruned as soon as nothing
// needs it. The mirror's next use overwrites it.
var releasedTime = time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC)

// RemoveIf is Remove, provided that allowed returns true. The space is locked from before allowed is called until its folder
// is gone. So allowed can be a database transaction, and never has to wait for the space's files.
func (m *Manager) RemoveIf(ctx context.Context, spaceID string, allowed func() (bool, error)) error {
	release, err := m.lockAsItIs(ctx, spaceID)
	if err != nil {
		return err
	}
	defer release()
	ok, err := allowed()
	if err != nil {
		return err
	}
	if !ok {
		return nil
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
	release, err := m.lockAsItIs(ctx, spaceID)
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
			return fmt.Errorf("delete a run's manifest: %w", err)
		}
	}
	if err := m.bin.Discard(m.root(spaceID)); err != nil {
		return err
	}
	if err := m.bin.Discard(m.savedDir(spaceID)); err != nil {
		return err
	}
	return m.dropUnusedPools(mirrorKeys)
}

// PruneReleased deletes the mirrors that Purge has released, unless another space's tree or saved work needs them. Like
// Prune, it does nothing while a space is locked, so the caller should call it again later.
func (m *Manager) PruneReleased(ctx context.Context) error {
	return m.Prune(ctx, releasedTime.Add(time.Hour))
}

// savesOf returns the manifest files of a space's runs, and the keys of all the mirrors that the space has borrowed from. It
// skips a manifest that cannot be read, so that damage to one space does not prevent purging another.
func (m *Manager) savesOf(spaceID string) (runFiles []string, mirrorKeys map[string]bool, err error) {
	runsDir := filepath.Dir(m.runFile("any"))
	entries, err := os.ReadDir(runsDir)
	if err != nil {
		return nil, nil, err
	}
	mirrorKeys = map[string]bool{}
	// belongs reports whether a manifest is the space's, and if so adds its mirrors to mirrorKeys.
	belongs := func(file string) bool {
		mf, _, err := readManifest(file)
		if err != nil {
			return false
		}
		if mf.Space != spaceID {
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

// releaseMirrors sets the mirrors' time of last use to releasedTime. It first waits for any Prune under way, which relies on
// that time never going back.
func (m *Manager) releaseMirrors(ctx context.Context, keys map[string]bool) error {
	done, err := m.spaces.Take(ctx, pruneLock)
	if err != nil {
		return err
	}
	defer done()
	for key := range keys {
		if err := os.Chtimes(m.mirrors.Dir(key), time.Time{}, releasedTime); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// dropUnusedPools drops the ready trees of each of the given mirrors that no space uses. Otherwise the pool would keep the
// mirror alive for another day.
func (m *Manager) dropUnusedPools(keys map[string]bool) error {
	inUse, err := m.mirrorsOfSpaces()
	if err != nil {
		return err
	}
	m.pool.Lock()
	defer m.pool.Unlock()
	for _, s := range slices.Clone(m.pool.repos) {
		if key := s.request.plan.parts[0].mirror.Key; keys[key] && !inUse[key] {
			m.pool.drop(s)
		}
	}
	return nil
}
