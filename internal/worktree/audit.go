package worktree

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/platform/disk"
	"github.com/dispatch/dispatch/internal/platform/git"
	"github.com/dispatch/dispatch/internal/worktree/mirror"
)

// Audit is the result of checking all saved work on this host.
type Audit struct {
	// Checked counts the stores that were read, and Unchecked those that there was no time for.
	Checked, Unchecked int
	// Repaired and Damaged list the ids of spaces. The saved work of a repaired space is whole again.
	Repaired, Damaged []string
}

// savedStore is one store, together with every commit that the manifests say it has.
type savedStore struct {
	spaceID string
	mirror  mirror.ID
	// tips are the commits that it must hold, and bases are those that it borrows from its mirror.
	tips, bases []string
}

// AuditSaved checks that every commit and file of the saved work can be read, and repairs what it can.
// It remembers the stores that it found whole, so if ctx ends first, the next call goes on from there.
func (m *Manager) AuditSaved(ctx context.Context) (Audit, error) {
	stores, unreadable, err := m.savedStores()
	audit := Audit{Damaged: unreadable}
	if err != nil {
		return audit, err
	}
	for dir, store := range stores {
		repaired, err := m.repairStore(ctx, dir, store)
		if err == nil {
			err = m.readStore(ctx, dir, store)
		}
		if ctx.Err() != nil {
			audit.Unchecked = len(stores) - audit.Checked
			break
		}
		audit.Checked++
		if err != nil {
			audit.Damaged = append(audit.Damaged, store.spaceID)
		} else if repaired {
			audit.Repaired = append(audit.Repaired, store.spaceID)
		}
	}
	slices.Sort(audit.Damaged)
	slices.Sort(audit.Repaired)
	audit.Damaged = slices.Compact(audit.Damaged)
	audit.Repaired = slices.Compact(audit.Repaired)
	return audit, nil
}

// repairSaved restores HEAD and config in the bare repos of saved work that lost them in a power cut. It reads the manifests
// only if a repo is damaged, so it is quick enough to run at every start.
func (m *Manager) repairSaved(ctx context.Context) error {
	dirs, err := fs.Glob(os.DirFS(m.savedDir("")), "*/*.git")
	if err != nil {
		return err
	}
	torn := func(dir string) bool { return mirror.IsTorn(filepath.Join(m.savedDir(""), dir)) }
	if !slices.ContainsFunc(dirs, torn) {
		return nil
	}
	stores, _, err := m.savedStores()
	for dir, store := range stores {
		_, failure := m.repairStore(ctx, dir, store)
		err = errors.Join(err, failure)
	}
	return err
}

// savedStores reads every manifest of a save. It returns the stores that hold work, keyed by their folders, and the names of
// the manifests that cannot be read.
func (m *Manager) savedStores() (stores map[string]*savedStore, unreadable []string, err error) {
	saved := filepath.Join(m.dir, "saved")
	stores = map[string]*savedStore{}
	for _, pattern := range []string{"runs/*.json", "spaces/*/latest.json"} {
		names, err := fs.Glob(os.DirFS(saved), pattern)
		if err != nil {
			return nil, nil, err
		}
		for _, name := range names {
			mf, _, err := readManifest(filepath.Join(saved, name))
			if err != nil {
				unreadable = append(unreadable, name)
			}
			for _, r := range mf.Repos {
				tips := r.ownTips()
				if len(tips) == 0 {
					continue
				}
				dir := m.storeDir(mf.Space, r)
				if stores[dir] == nil {
					stores[dir] = &savedStore{spaceID: mf.Space, mirror: r.Mirror, bases: []string{r.Work.Base, r.Origin.Commit}}
				}
				stores[dir].tips = slices.Concat(stores[dir].tips, tips, []string{r.Work.Head})
			}
		}
	}
	return stores, unreadable, nil
}

// repairStore rewrites the small files of a store and of its mirror, if a power cut has damaged them.
// Their packs need no repair, because git syncs those.
func (m *Manager) repairStore(ctx context.Context, dir string, store *savedStore) (repaired bool, err error) {
	if repaired, err = m.mirrors.Repair(ctx, store.mirror); err != nil {
		return repaired, err
	}
	if !mirror.IsTorn(dir) {
		return repaired, nil
	}
	return true, m.mirrors.RepairBare(ctx, store.mirror, dir)
}

// readStore checks that a store has every commit, tree and file that its tips need. It skips a store that has not changed
// since it last passed.
func (m *Manager) readStore(ctx context.Context, dir string, store *savedStore) error {
	stamp := fmt.Sprint(disk.Stamp(ctx, dir, filepath.Join(m.mirrors.Objects(store.mirror), "pack")), store.tips)
	if last, ok := m.audited.Load(dir); ok && last == stamp {
		return nil
	}
	revisions := strings.NewReader(git.Revisions(store.tips, store.bases))
	if err := git.Bare(dir).Stream(ctx, revisions, nil, "rev-list", "--quiet", "--objects", "--stdin"); err != nil {
		return err
	}
	m.audited.Store(dir, stamp)
	return nil
}
