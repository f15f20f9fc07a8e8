package worktree

import (
	"context"
	"io"
	"path/filepath"
	"slices"
	"sync"

	"github.com/dispatch/dispatch/internal/worktree/source"
)

// Peek is Diff for a space as it stands now. An agent may be at work: the trees are only read,
// nothing is saved, and no save has to wait.
func (m *Manager) Peek(ctx context.Context, spaceID string, opts DiffOptions, w io.Writer) error {
	if err := checkID(spaceID); err != nil {
		return err
	}
	if err := m.verifyIfDue(ctx, spaceID); err != nil {
		return err
	}
	release, err := m.peeks.Take(ctx, spaceID)
	if err != nil {
		return err
	}
	release = sync.OnceFunc(release)
	defer release()
	mf, _, err := m.currentManifest(spaceID)
	if err != nil {
		return err
	}
	scratch, err := m.bin.Scratch()
	if err != nil {
		return err
	}
	defer m.bin.Release(scratch)
	// Each repo gets a throwaway store, which borrows from its real one.
	tempStore := func(r repo) string { return filepath.Join(scratch, filepath.Base(m.storeDir(spaceID, r))) }
	for i, r := range slices.Backward(mf.Repos) {
		var borrowed []string
		if stored := filepath.Join(m.storeDir(spaceID, r), "objects"); source.IsRealDir(stored) {
			borrowed = []string{stored}
		}
		if err := m.mirrors.InitBare(ctx, r.Mirror, tempStore(r), borrowed...); err != nil {
			return err
		}
		if mf.Repos[i], err = m.capture(ctx, mf, r, Credit{}, tempStore(r), borrowed...); err != nil {
			return err
		}
	}
	// Release the lock before writing, since the reader may be a pager that takes any length of time.
	release()
	return mf.diff(ctx, tempStore, opts, w)
}
