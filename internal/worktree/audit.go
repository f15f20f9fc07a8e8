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

// Audit is the outcome of a look at all saved work on this host.
type Audit struct {
	// Checked counts the stores that were read, and Unchecked those that there was no time for.
	Checked, Unchecked int
	// Repaired and Damaged have the ids of spaces. The saved work of the former is whole again.
	Repaired, Damaged []string
}

// savedStore is one store, with every commit that a save says is in it.
type savedStore struct {
	spaceID string
	mirror  mirror.ID
	// bases are the commits that it borrows from its mirror.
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
	audit.Damaged, audit.Repaired = slices.Compact(audit.Damaged), slices.Compact(audit.Repaired)
	return audit, nil
}

// repairSaved gives back their HEAD and config to the stores that a power cut has left without. It reads no
// manifest unless there is such a store, so it is quick enough for each start.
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

// savedStores reads every save. It returns the stores that hold work, by their folders, and the names of the saves that it cannot read.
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

// repairStore rewrites the small files of a store and of its mirror, if they are torn. Their packs are synced by git.
func (m *Manager) repairStore(ctx context.Context, dir string, store *savedStore) (repaired bool, err error) {
	if repaired, err = m.mirrors.Repair(ctx, store.mirror); err != nil || !mirror.IsTorn(dir) {
		return repaired, err
	}
	return true, m.mirrors.RepairBare(ctx, store.mirror, dir)
}

// readStore walks a store's commits and trees, and looks for each of their files.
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
