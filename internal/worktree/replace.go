package worktree

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/worktree/source"
)

const (
	// nextFolder, in a space's folder, holds the trees and the manifest that are to replace its own. It is renamed into
	// place whole, and that rename is the commit point: from then on, whoever next locks the space finishes the replacement.
	nextFolder = "next"
	// anewFolder, inside nextFolder, marks new trees that do not continue from the space's last save.
	anewFolder = "anew"
)

// Refresh makes a space's trees anew from the sources as they are now, with new bases. No agent may
// be running. What the old trees held unsaved is dropped; callers' folders in Root, and the saved
// work of earlier runs, stay. A failure leaves the space as it was, except for one of a setup
// command, which the next Provision tries again.
func (m *Manager) Refresh(ctx context.Context, spaceID string, sources []run.Source) (Space, error) {
	release, err := m.lockAndVerify(ctx, spaceID)
	if err != nil {
		return Space{}, err
	}
	defer release()
	mf, err := m.replace(spaceID, func(_, next string) (manifest, error) {
		b := &builder{Manager: m, spaceID: spaceID, edition: rand.Text(), work: filepath.Join(next, workFolder)}
		if err := b.build(ctx, sources); err != nil {
			return manifest{}, err
		}
		return manifest{Space: spaceID, Repos: b.repos}, os.Mkdir(filepath.Join(next, anewFolder), 0o700)
	})
	if err != nil {
		return Space{}, err
	}
	return m.describe(mf), m.finishSetup(ctx, mf)
}

// replace atomically gives a space new trees and a new manifest. fill makes the trees in the work folder of next, and
// returns the manifest. After a crash the space has either both or neither.
func (m *Manager) replace(spaceID string, fill func(scratch, next string) (manifest, error)) (manifest, error) {
	scratch, err := m.bin.Scratch()
	if err != nil {
		return manifest{}, err
	}
	defer m.bin.Release(scratch)
	next := filepath.Join(scratch, nextFolder)
	if err := os.MkdirAll(filepath.Join(next, workFolder), 0o700); err != nil {
		return manifest{}, err
	}
	mf, err := fill(scratch, next)
	if err != nil {
		return manifest{}, err
	}
	if err := errors.Join(writeManifest(filepath.Join(next, manifestFile), mf), os.MkdirAll(m.root(spaceID), 0o700)); err != nil {
		return manifest{}, err
	}
	// No save describes the new trees, so they could not be repaired after a power cut. They must be on disk before they
	// count.
	if err := m.flushes.Flush(false); err != nil {
		return manifest{}, fmt.Errorf("flush the new trees: %w", err)
	}
	if err := os.Rename(next, filepath.Join(m.root(spaceID), nextFolder)); err != nil {
		return manifest{}, fmt.Errorf("move the new trees into the space: %w", err)
	}
	return mf, m.finishReplace(spaceID)
}

// finishReplace moves whatever is left in a space's nextFolder into place. It is safe to repeat after a crash at any step.
func (m *Manager) finishReplace(spaceID string) error {
	root := m.root(spaceID)
	next := filepath.Join(root, nextFolder)
	if !source.IsRealDir(next) {
		return nil
	}
	if source.IsRealDir(filepath.Join(next, anewFolder)) {
		if err := os.RemoveAll(m.latestFile(spaceID)); err != nil {
			return err
		}
	}
	if work := filepath.Join(next, workFolder); source.IsRealDir(work) {
		if err := m.bin.Discard(filepath.Join(root, workFolder)); err != nil {
			return err
		}
		if err := os.Rename(work, filepath.Join(root, workFolder)); err != nil {
			return err
		}
	}
	if err := adoptCache(next, root); err != nil {
		return err
	}
	if err := os.Rename(filepath.Join(next, manifestFile), filepath.Join(root, manifestFile)); err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return m.bin.Discard(next)
}
