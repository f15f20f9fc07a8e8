package worktree

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/dispatch/dispatch/internal/worktree/disk"
)

// Prune deletes the mirrors that have had no tree, and no save, since before. The saved work that
// borrows from one is archived first. A mirror whose borrowers cannot be loses only its template.
func (m *Manager) Prune(ctx context.Context, before time.Time) error {
	idle, err := m.idleMirrors(before)
	if err != nil || len(idle) == 0 {
		return err
	}
	saves, err := m.savesBySpace()
	if err != nil {
		return err
	}
	var failures error
	for key, borrowers := range idle {
		size, err := disk.Size(ctx, m.mirrors.Dir(key))
		for _, spaceID := range borrowers {
			err = errors.Join(err, m.archive(ctx, spaceID, saves[spaceID], before, size))
		}
		failures = errors.Join(failures, err)
	}

	// A space that is being built borrows from mirrors that nothing names yet. Nobody waits for a prune, so it is the one to give way.
	if !m.working.TryLock() {
		return failures
	}
	defer m.working.Unlock()
	unused, err := m.idleMirrors(time.Now())
	for key, borrowers := range unused {
		if _, was := idle[key]; was {
			failures = errors.Join(failures, m.mirrors.Shed(key, len(borrowers) == 0))
		}
	}
	return errors.Join(failures, err)
}

// idleMirrors maps the key of each mirror that has had no tree and no save since before to the spaces whose saved work borrows from it.
func (m *Manager) idleMirrors(before time.Time) (map[string][]string, error) {
	keys, err := names(filepath.Join(m.dir, "mirrors"))
	if err != nil {
		return nil, err
	}
	idle := map[string][]string{}
	for _, key := range keys {
		if !changedSince(m.mirrors.Dir(key), before) {
			idle[key] = nil
		}
	}
	inUse, err := m.mirrorsOfTrees()
	if err != nil {
		return nil, err
	}
	for _, key := range inUse {
		delete(idle, key)
	}
	if len(idle) == 0 {
		return nil, nil
	}
	spaceIDs, err := names(m.savedDir(""))
	if err != nil {
		return nil, err
	}
	for _, spaceID := range spaceIDs {
		for _, store := range m.stores(spaceID) {
			key, err := m.mirrors.Lender(store)
			if err != nil {
				return nil, err
			}
			if changedSince(m.savedDir(spaceID), before) {
				delete(idle, key)
			} else if borrowers, ok := idle[key]; ok {
				idle[key] = slices.Compact(append(borrowers, spaceID))
			}
		}
	}
	return idle, nil
}

// mirrorsOfTrees lists the keys of the mirrors that the spaces' folders and the pool borrow from.
func (m *Manager) mirrorsOfTrees() (keys []string, err error) {
	m.pool.Lock()
	for _, s := range m.pool.shelves {
		for _, part := range s.order.plan.parts {
			keys = append(keys, part.mirror.Key)
		}
	}
	m.pool.Unlock()
	spaceIDs, err := m.Spaces()
	for _, spaceID := range spaceIDs {
		for _, folder := range []string{".", nextFolder} {
			mf, _, unreadable := readManifest(filepath.Join(m.root(spaceID), folder, manifestFile))
			err = errors.Join(err, unreadable)
			for _, r := range mf.Repos {
				keys = append(keys, r.Mirror.Key)
			}
		}
	}
	return keys, err
}

// stores lists a space's stores, of every edition.
func (m *Manager) stores(spaceID string) (dirs []string) {
	entries, _ := os.ReadDir(m.savedDir(spaceID)) // what cannot be read cannot be rebuilt or served either
	for _, entry := range entries {
		if entry.IsDir() {
			dirs = append(dirs, filepath.Join(m.savedDir(spaceID), entry.Name()))
		}
	}
	return dirs
}

func (m *Manager) savesBySpace() (map[string][]manifest, error) {
	files, err := names(filepath.Dir(m.runFile("")))
	saves := map[string][]manifest{}
	for _, file := range files {
		if id, whole := strings.CutSuffix(file, ".json"); whole {
			mf, _, unreadable := readManifest(m.runFile(id))
			saves[mf.Space], err = append(saves[mf.Space], mf), errors.Join(err, unreadable)
		}
	}
	return saves, err
}
