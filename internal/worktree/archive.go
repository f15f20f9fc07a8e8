package worktree

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/dispatch/dispatch/internal/run"
	"github.com/dispatch/dispatch/internal/worktree/disk"
)

// Archived returns the parcel that stands for what was saved under an id, or nil if Diff and Bundle can read that.
func (m *Manager) Archived(runID string) (*run.Parcel, error) {
	mf, err := m.savedRun(runID)
	if err != nil {
		return nil, err
	}
	return m.archived(mf)
}

func (m *Manager) archived(mf manifest) (*run.Parcel, error) {
	p, found, err := readJSON[run.Parcel](m.archiveFile(mf.digest()))
	if !found {
		return nil, err
	}
	return &p, nil
}

// archive replaces the stores of a space that has no folder by a parcel of each of its saves, so that it needs no mirror.
// It leaves a space that was used since before, or whose parcels would take more than its stores and spare bytes.
func (m *Manager) archive(ctx context.Context, spaceID string, saves []manifest, before time.Time, spare int64) error {
	release, err := m.takeSpace(ctx, spaceID)
	if err != nil {
		return err
	}
	defer release()
	if _, built := m.Lookup(spaceID); built || changedSince(m.savedDir(spaceID), before) {
		return nil
	}
	// Whatever comes of it, this is not tried again until the space has been idle for as long.
	if err := touch(m.savedDir(spaceID)); err != nil {
		return err
	}
	if latest, found, err := readManifest(m.latestFile(spaceID)); err != nil {
		return err
	} else if found {
		saves = append(saves, latest)
	}
	stored, err := disk.Size(ctx, m.savedDir(spaceID))
	if err != nil {
		return err
	}
	if err := m.writeParcels(ctx, saves, stored+spare); errors.Is(err, ErrTooLarge) {
		return nil
	} else if err != nil {
		return fmt.Errorf("archive the space %s: %w", spaceID, err)
	}
	for _, store := range m.stores(spaceID) {
		err = errors.Join(err, m.bin.Discard(store))
	}
	return err
}

// writeParcels writes none unless all fit in room.
func (m *Manager) writeParcels(ctx context.Context, saves []manifest, room int64) error {
	scratch, err := m.bin.Scratch()
	if err != nil {
		return err
	}
	defer m.bin.Release(scratch)
	aside := map[string]string{}
	for _, mf := range saves {
		file := m.archiveFile(mf.digest())
		if _, missing := os.Stat(file); missing == nil || aside[file] != "" {
			continue
		}
		p, err := m.export(ctx, mf)
		if err != nil {
			return err
		}
		aside[file] = filepath.Join(scratch, p.ID)
		if err := writeJSON(aside[file], p); err != nil {
			return err
		}
		size, err := disk.Size(ctx, aside[file])
		if room -= size; err != nil {
			return err
		} else if room < 0 {
			return ErrTooLarge
		}
	}
	for file, written := range aside {
		err = errors.Join(err, os.Rename(written, file))
	}
	return err
}

// revive gives an archived save its stores and mirrors again, from its sources. It reports false for one that is not archived.
func (m *Manager) revive(ctx context.Context, mf *manifest) (bool, error) {
	p, err := m.archived(*mf)
	if p == nil {
		return false, err
	}
	if err := m.unpack(ctx, mf, *p); err != nil {
		return false, fmt.Errorf("its work was archived, and needs the commit that it started from (`dispatch diff` still shows it): %w", err)
	}
	return true, nil
}

func changedSince(path string, t time.Time) bool {
	info, err := os.Stat(path)
	return err == nil && info.ModTime().After(t)
}

func touch(path string) error { return os.Chtimes(path, time.Time{}, time.Now()) }
