package worktree

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"time"
)

// pruneLock is held by a prune. It is no valid id of a space.
const pruneLock = "the mirrors"

// Prune gives back the disk of repos that have had no tree and no save since before. A mirror that saved work is based on
// loses only its template: its source may have been rewritten or deleted, and then no other copy of that history is left.
func (m *Manager) Prune(ctx context.Context, before time.Time) error {
	done, err := m.spaces.Take(ctx, pruneLock)
	if err != nil {
		return err
	}
	defer done()
	idle, err := m.idleMirrors(before)
	if err != nil || len(idle) == 0 {
		return err
	}
	needed, stores, err := m.borrowers(ctx)
	if err != nil {
		return err
	}

	// A space that is being built borrows from mirrors that nothing names yet. Nobody waits for a prune, so it is the one to give way.
	if !m.working.TryLock() {
		return nil
	}
	defer m.working.Unlock()
	// A save that the search has missed has marked its mirrors as used.
	stillIdle, err := m.idleMirrors(before)
	if err != nil {
		return err
	}
	for _, key := range idle {
		switch {
		case !slices.Contains(stillIdle, key):
		case needed[key]:
			// The mark spares the next sweeps the search.
			err = errors.Join(err, m.mirrors.Shed(key, false), m.mirrors.Touch(key))
		default:
			for _, store := range stores[key] {
				err = errors.Join(err, m.bin.Discard(store))
			}
			err = errors.Join(err, m.mirrors.Shed(key, true))
		}
	}
	return err
}

// idleMirrors lists the keys of the mirrors that have no tree, and have had no save since before.
func (m *Manager) idleMirrors(before time.Time) ([]string, error) {
	keys, err := m.mirrors.Unused(before)
	if err != nil || len(keys) == 0 {
		return nil, err
	}
	inUse, err := m.mirrorsOfTrees()
	return slices.DeleteFunc(keys, func(key string) bool { return inUse[key] }), err
}

// mirrorsOfTrees has the keys of the mirrors that the spaces' folders and the pool borrow from.
func (m *Manager) mirrorsOfTrees() (map[string]bool, error) {
	keys, err := m.mirrorsOfSpaces()
	m.pool.Lock()
	for _, s := range m.pool.shelves {
		for _, part := range s.order.plan.parts {
			keys[part.mirror.Key] = true
		}
	}
	m.pool.Unlock()
	return keys, err
}

// mirrorsOfSpaces has the keys of the mirrors that the spaces' folders borrow from.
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

// borrowers reads every save. By the mirror's key, it says whether one with work needs it, and which stores borrow from it.
// Such a save needs the mirrors of its unchanged repos too, since a space is rebuilt whole.
func (m *Manager) borrowers(ctx context.Context) (needed map[string]bool, stores map[string][]string, err error) {
	needed, stores = map[string]bool{}, map[string][]string{}
	err = filepath.WalkDir(filepath.Join(m.dir, "saved"), func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || ctx.Err() != nil:
			return errors.Join(err, ctx.Err())
		case entry.IsDir() && filepath.Dir(filepath.Dir(path)) == m.savedDir(""): // a store
			return fs.SkipDir
		case entry.IsDir() || filepath.Ext(path) != ".json":
			return nil
		}
		mf, _, err := readManifest(path)
		worked := slices.ContainsFunc(mf.Repos, func(r repo) bool { return len(r.ownTips()) > 0 })
		for _, r := range mf.Repos {
			key := r.Mirror.Key
			needed[key], stores[key] = needed[key] || worked, append(stores[key], m.storeDir(mf.Space, r))
		}
		return err
	})
	return needed, stores, err
}

// markUsed keeps Prune away from a save's mirrors. It comes before the save is written.
func (m *Manager) markUsed(mf manifest) (err error) {
	for _, r := range mf.Repos {
		if failure := m.mirrors.Touch(r.Mirror.Key); !errors.Is(failure, fs.ErrNotExist) {
			err = errors.Join(err, failure)
		}
	}
	return err
}
