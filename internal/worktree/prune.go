package worktree

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"time"
)

// pruneLock is the key in Manager.spaces that Prune locks. It is not a valid id, so no space has it.
const pruneLock = "the mirrors"

// Prune frees the disk space of repos that have no tree, and have had no save since before. If saved work is based on a
// mirror, only the mirror's template is deleted. The source may have been rewritten or deleted, in which case the mirror is
// the last copy of that history.
func (m *Manager) Prune(ctx context.Context, before time.Time) error {
	done, err := m.spaces.Take(ctx, pruneLock)
	if err != nil {
		return err
	}
	defer done()
	idle, err := m.idleMirrors(before)
	if err != nil {
		return fmt.Errorf("find the idle mirrors: %w", err)
	}
	if len(idle) == 0 {
		return nil
	}
	needed, stores, err := m.borrowers(ctx)
	if err != nil {
		return fmt.Errorf("find what the saved work needs: %w", err)
	}

	// A space that is being built uses mirrors that no manifest names yet, so nothing may be deleted while any space is
	// locked. Pruning is not urgent, so it gives up instead of waiting.
	if !m.working.TryLock() {
		return nil
	}
	defer m.working.Unlock()
	// A save may have happened during the search above. It has then marked its mirrors as used, so look again.
	stillIdle, err := m.idleMirrors(before)
	if err != nil {
		return err
	}
	for _, key := range idle {
		switch {
		case !slices.Contains(stillIdle, key):
			// It has just been used again.
		case needed[key]:
			// Touching the mirror keeps the next prunes from repeating the search for it.
			err = errors.Join(err, m.mirrors.DeleteTemplate(key), m.mirrors.Touch(key))
		default:
			for _, store := range stores[key] {
				err = errors.Join(err, m.bin.Discard(store))
			}
			err = errors.Join(err, m.mirrors.Delete(key))
		}
	}
	return err
}

// idleMirrors lists the keys of the mirrors that have no tree, and have had no save since before.
func (m *Manager) idleMirrors(before time.Time) ([]string, error) {
	keys, err := m.mirrors.Unused(before)
	if err != nil {
		return nil, err
	}
	if len(keys) == 0 {
		return nil, nil
	}
	inUse, err := m.mirrorsOfTrees()
	return slices.DeleteFunc(keys, func(key string) bool { return inUse[key] }), err
}

// mirrorsOfTrees returns the keys of the mirrors that the trees of the spaces and of the pool borrow from.
func (m *Manager) mirrorsOfTrees() (map[string]bool, error) {
	keys, err := m.mirrorsOfSpaces()
	m.pool.Lock()
	for _, s := range m.pool.repos {
		for _, part := range s.request.plan.parts {
			keys[part.mirror.Key] = true
		}
	}
	m.pool.Unlock()
	return keys, err
}

// mirrorsOfSpaces returns the keys of the mirrors that the trees of the spaces borrow from.
func (m *Manager) mirrorsOfSpaces() (map[string]bool, error) {
	keys := map[string]bool{}
	spaceIDs, err := m.Spaces()
	for _, spaceID := range spaceIDs {
		for _, folder := range []string{".", nextFolder} {
			mf, _, unreadable := readManifest(filepath.Join(m.root(spaceID), folder, manifestFile))
			err = errors.Join(err, unreadable)
			for _, r := range mf.Repos {
				keys[r.Mirror.Key] = true
			}
		}
	}
	return keys, err
}

// borrowers reads every save, and returns two maps by the mirror's key: whether a save that has changes needs the mirror,
// and which stores borrow from it. Such a save needs the mirrors of its unchanged repos too, because a space is always
// rebuilt whole.
func (m *Manager) borrowers(ctx context.Context) (needed map[string]bool, stores map[string][]string, err error) {
	needed, stores = map[string]bool{}, map[string][]string{}
	err = filepath.WalkDir(filepath.Join(m.dir, "saved"), func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case ctx.Err() != nil:
			return ctx.Err()
		case entry.IsDir() && filepath.Dir(filepath.Dir(path)) == m.savedDir(""):
			// This is a store, which holds no manifests.
			return fs.SkipDir
		case entry.IsDir() || filepath.Ext(path) != ".json":
			return nil
		}
		mf, _, err := readManifest(path)
		worked := slices.ContainsFunc(mf.Repos, func(r repo) bool { return len(r.ownTips()) > 0 })
		for _, r := range mf.Repos {
			key := r.Mirror.Key
			needed[key] = needed[key] || worked
			stores[key] = append(stores[key], m.storeDir(mf.Space, r))
		}
		return err
	})
	return needed, stores, err
}

// markUsed records that a save's mirrors are in use, so that Prune leaves them. Call it before the manifest is written.
func (m *Manager) markUsed(mf manifest) (err error) {
	for _, r := range mf.Repos {
		if failure := m.mirrors.Touch(r.Mirror.Key); !errors.Is(failure, fs.ErrNotExist) {
			err = errors.Join(err, failure)
		}
	}
	return err
}
