// Package janitor gives back the disk that finished work no longer needs: idle worktrees and mirrors, package caches, journals and old events.
// Run logs, messages, costs and saved work stay.
package janitor

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/dispatch/dispatch/internal/lifecycle"
	"github.com/dispatch/dispatch/internal/run"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/worktree"
)

// Janitor looks after one host.
type Janitor struct {
	Runs  *lifecycle.Service
	Trees *worktree.Manager
	// Save stores what an idle space holds, before its folder goes.
	Save func(ctx context.Context, spaceID string) error
	// RunsDir holds a folder for each run, and CachesDir one for each workspace.
	RunsDir, CachesDir string
	// These say how long each thing is kept after its last use. Zero is for ever.
	KeepTrees, KeepCaches, KeepJournals, KeepEvents time.Duration
}

// Run sweeps at intervals until ctx ends. The first sweep waits too, so that it does not slow a start.
func (j Janitor) Run(ctx context.Context) {
	chores := []struct {
		keep   time.Duration
		remove func(ctx context.Context, before time.Time) error
	}{
		{j.KeepTrees, j.trees}, {j.KeepCaches, j.Trees.Prune}, {j.KeepCaches, j.caches}, {j.KeepJournals, j.journals}, {j.KeepEvents, j.Runs.DB.Expire},
	}
	interval := time.Hour
	for _, chore := range chores {
		if chore.keep > 0 {
			interval = min(interval, max(chore.keep/2, time.Second))
		}
	}
	for wait := min(interval, time.Minute); ; wait = interval {
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return
		}
		for _, chore := range chores {
			if chore.keep == 0 {
				continue
			}
			if err := chore.remove(ctx, time.Now().Add(-chore.keep)); err != nil && ctx.Err() == nil {
				slog.Warn("some disk could not be given back yet", "error", err)
			}
		}
	}
}

func (j Janitor) trees(ctx context.Context, before time.Time) error {
	ids, err := j.Trees.Spaces()
	for _, id := range ids {
		save, remove := func() error { return j.Save(ctx, id) }, func() error { return j.Trees.Remove(id) }
		if failure := j.Runs.Evict(ctx, id, before, save, remove); !errors.Is(failure, store.ErrNotFound) {
			err = errors.Join(err, failure)
		}
	}
	return err
}

// caches goes by a cache's age and not its last use, since tools only ever add to one.
func (j Janitor) caches(ctx context.Context, before time.Time) error {
	workspaceIDs, err := older(j.CachesDir, before)
	for _, id := range workspaceIDs {
		open, unknown := j.Runs.DB.PlacedOn(ctx, j.Runs.Host)
		if unknown != nil {
			return unknown
		}
		if !slices.ContainsFunc(open, func(r run.Run) bool { return r.WorkspaceID == id }) {
			err = errors.Join(err, j.Trees.Discard(filepath.Join(j.CachesDir, id)))
		}
	}
	return err
}

func (j Janitor) journals(ctx context.Context, before time.Time) error {
	// A folder is at least as old as its run's end, so the young ones need no look at the database.
	runIDs, err := older(j.RunsDir, before)
	for _, id := range runIDs {
		if r, unknown := j.Runs.DB.Run(ctx, id); unknown == nil && r.Closed() && r.EndedAt.Before(before) {
			err = errors.Join(err, os.RemoveAll(filepath.Join(j.RunsDir, id)))
		}
	}
	return err
}

// older names what in dir was last changed before a time.
func older(dir string, before time.Time) (names []string, err error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		if info, gone := entry.Info(); gone == nil && info.ModTime().Before(before) {
			names = append(names, entry.Name())
		}
	}
	return names, err
}
