package worktree

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/dispatch/dispatch/internal/platform/durable"
	"github.com/dispatch/dispatch/internal/worktree/park"
	"github.com/dispatch/dispatch/internal/worktree/repair"
	"github.com/dispatch/dispatch/internal/worktree/source"
)

// Unpark brings a space's trees back if they are parked, and keeps them from being parked until release is called.
// It is for callers that use the trees while no run holds the space.
func (m *Manager) Unpark(ctx context.Context, spaceID string) (release func(), err error) {
	if err := checkID(spaceID); err != nil {
		return nil, err
	}
	release = m.parking.use(spaceID)
	if !m.parking.underWay(spaceID) && !m.isParked(spaceID) {
		return release, nil
	}
	unlock, err := m.lockAndVerify(ctx, spaceID)
	if err != nil {
		release()
		return nil, err
	}
	unlock()
	return release, nil
}

// Visit is Unpark for a person who is about to work in the trees. From now on the space gets longPatience, even if it was not parked yet.
func (m *Manager) Visit(ctx context.Context, spaceID string) error {
	release, err := m.Unpark(ctx, spaceID)
	if err != nil {
		return err
	}
	defer release()
	return os.WriteFile(filepath.Join(m.root(spaceID), revisitedFile), nil, 0o600)
}

// unpark makes a parked space's trees as they were. The caller must have locked the space. After a failure it is still parked.
func (m *Manager) unpark(ctx context.Context, spaceID string) error {
	if !m.isParked(spaceID) {
		return nil
	}
	if err := m.putFilesBack(ctx, spaceID); err != nil {
		return fmt.Errorf("bring back the files of the parked worktrees: %w", err)
	}
	return m.showTrees(spaceID)
}

// unparkIfChanged unparks a space if a power cut may have damaged what it kept, since only whole trees can be repaired.
func (m *Manager) unparkIfChanged(ctx context.Context, spaceID string, since time.Time) error {
	for _, name := range []string{workFolder, parkedFolder} {
		if !m.isParked(spaceID) {
			return nil
		}
		changed, err := repair.Changed(ctx, filepath.Join(m.root(spaceID), name), since)
		if err != nil {
			return err
		}
		if len(changed) > 0 {
			return m.unpark(ctx, spaceID)
		}
	}
	return nil
}

func (m *Manager) putFilesBack(ctx context.Context, spaceID string) error {
	root := m.root(spaceID)
	encoded, err := os.ReadFile(filepath.Join(root, parkedFolder, parkedList))
	if errors.Is(err, fs.ErrNotExist) {
		return nil // Nothing was taken out.
	}
	if err != nil {
		return err
	}
	var list []parkedRepo
	if err := gob.NewDecoder(bytes.NewReader(encoded)).Decode(&list); err != nil {
		return fmt.Errorf("read their list: %w", err)
	}
	mf, _, err := m.currentManifest(spaceID)
	if err != nil {
		return err
	}
	for _, parked := range list {
		i := slices.IndexFunc(mf.Repos, func(r repo) bool { return r.Work.Name == parked.Name && r.Work.Base == parked.Base })
		if i < 0 {
			return fmt.Errorf("the space's manifest has no repo %s at %s", parked.Name, parked.Base)
		}
		if err := m.putRepoBack(ctx, mf.Repos[i], filepath.Join(workFolderOf(root), parked.Name), parked.Entries); err != nil {
			return fmt.Errorf("%s: %w", parked.Name, err)
		}
	}
	// The files are not synced. This tells a repair after a power cut that Dispatch wrote them, and not an agent.
	return durable.WriteFile(filepath.Join(root, unparkedFile), nil)
}

func (m *Manager) putRepoBack(ctx context.Context, r repo, dir string, entries []park.Entry) error {
	missing, err := park.Missing(dir, entries)
	if err != nil {
		return err
	}
	if len(missing) > 0 {
		d, err := m.freshTree(ctx, r)
		if err != nil {
			return err
		}
		defer m.bin.Release(d.dir)
		defer m.changeRoom(r, -1)
		if err := park.PutBack(dir, missing, filepath.Join(d.dir, treeName)); err != nil {
			return err
		}
	}
	return park.RestoreAttributes(ctx, dir, r.Mirror.Format, entries)
}

// freshTree returns a draft whose tree has just the files of a repo's base. It takes a ready one if the pool has any.
func (m *Manager) freshTree(ctx context.Context, r repo) (d *draft, err error) {
	layout, err := m.startLayout(ctx, r)
	if err != nil {
		return nil, err
	}
	m.pool.Lock()
	if i := m.pool.find(r.Mirror.Key); i >= 0 {
		d = m.take(m.pool.repos[i], func(d *draft) bool { return !d.setUp })
	}
	m.pool.Unlock()
	if d == nil {
		if d, err = m.newDraft(); err != nil {
			return nil, err
		}
	}
	p := plan{parts: []repoPlan{{mirror: r.Mirror, layout: layout}}}
	reused, err := m.catchUp(ctx, d, p)
	if err == nil && !reused {
		err = m.checkOutTop(ctx, d, p)
	}
	if err != nil {
		m.bin.Release(d.dir)
		return nil, err
	}
	return d, nil
}

// showTrees moves a parked space's work folder back into place, which ends its parking.
func (m *Manager) showTrees(spaceID string) error {
	root := m.root(spaceID)
	work := filepath.Join(root, workFolder)
	if source.IsRealDir(work) && !isEmpty(work) {
		return fmt.Errorf("%s was made while the worktrees were parked, and is in their way: move it elsewhere", work)
	}
	if err := os.Remove(work); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := durable.Rename(filepath.Join(root, parkedFolder, workFolder), work); err != nil {
		return fmt.Errorf("move the parked worktrees back: %w", err)
	}
	return m.bin.Discard(filepath.Join(root, parkedFolder))
}

// lockToSave is lockForWork, but leaves a parked space parked. Such a space has no sync to finish, since it was saved before.
func (m *Manager) lockToSave(ctx context.Context, spaceID string) (release func(), err error) {
	if release, err = m.lockAsItIs(ctx, spaceID); err != nil {
		return nil, err
	}
	if m.isParked(spaceID) {
		return release, nil
	}
	release()
	return m.lockForWork(ctx, spaceID)
}
