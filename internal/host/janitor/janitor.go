// Package janitor gives back the disk that finished work no longer needs: idle worktrees and mirrors, package caches, journals and old events.
// Run logs, messages and costs stay, and so does saved work until someone deletes it.
package janitor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/gateway/egress/downloads"
	"github.com/dispatch/dispatch/internal/platform/background"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/worktree"
)

// Janitor looks after one host.
type Janitor struct {
	Runs  *runs.Service
	Trees *worktree.Manager
	// Save stores what an idle space holds, before its folder goes.
	Save func(ctx context.Context, spaceID string) error
	// RunsDir holds a folder for each run, and OldCachesDir the format-1 package caches of each workspace.
	RunsDir, OldCachesDir string
	Downloads             *downloads.Store
	// These say how long each thing is kept after its last use. Zero is for ever.
	KeepTrees, KeepCaches, KeepJournals, KeepEvents time.Duration
}

// Run sweeps at intervals until ctx ends. The first sweep waits too, so that it does not slow a start.
func (j Janitor) Run(ctx context.Context) {
	chores := []struct {
		keep   time.Duration
		remove func(ctx context.Context, before time.Time) error
	}{
		{j.KeepTrees, j.trees}, {j.KeepCaches, j.Trees.Prune}, {j.KeepCaches, j.downloads}, {j.KeepJournals, j.journals}, {j.KeepEvents, j.Runs.DB.Expire},
	}
	interval := time.Hour
	for _, chore := range chores {
		if chore.keep > 0 {
			interval = min(interval, max(chore.keep/2, time.Second))
		}
	}
	sweep := func(ctx context.Context) error {
		var failures []error
		if err := j.oldCaches(ctx); err != nil {
			failures = append(failures, fmt.Errorf("delete the package caches of an earlier version: %w", err))
		}
		if err := j.purged(ctx); err != nil {
			failures = append(failures, fmt.Errorf("delete purged work: %w", err))
		}
		for _, chore := range chores {
			if chore.keep > 0 {
				failures = append(failures, chore.remove(ctx, time.Now().Add(-chore.keep)))
			}
		}
		return errors.Join(failures...)
	}
	background.Loop{Name: "freeing disk space", FirstDelay: min(interval, time.Minute), Interval: interval, Step: sweep}.Run(ctx)
}

func (j Janitor) trees(ctx context.Context, before time.Time) error {
	ids, err := j.Trees.Spaces()
	for _, id := range ids {
		save := func() error { return j.Save(ctx, id) }
		removeIf := func(allowed func() (bool, error)) error { return j.Trees.RemoveIf(ctx, id, allowed) }
		if failure := j.Runs.Evict(ctx, id, before, save, removeIf); !errors.Is(failure, store.ErrNotFound) {
			err = errors.Join(err, failure)
		}
	}
	return err
}

// purged deletes the saved work that was purged through another host, or while this one crashed, and the mirrors that nothing needs since.
func (j Janitor) purged(ctx context.Context) error {
	withFolder, err := j.Trees.Spaces()
	if err != nil {
		return err
	}
	withWork, err := j.Trees.SavedSpaces()
	if err != nil {
		return err
	}
	var failures []error
	for _, id := range slices.Compact(slices.Sorted(slices.Values(append(withFolder, withWork...)))) {
		space, err := j.Runs.DB.Space(ctx, id)
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return err
		}
		if space.Purged {
			failures = append(failures, j.Trees.Purge(ctx, id))
		}
	}
	return errors.Join(append(failures, j.Trees.PruneReleased(ctx))...)
}

func (j Janitor) downloads(_ context.Context, before time.Time) error {
	return j.Downloads.Expire(before)
}

// oldCaches deletes the caches that a workspace's spaces shared in format 1. Any agent may have changed them, so no
// new run gets them, but one that is still open may have started with them.
func (j Janitor) oldCaches(ctx context.Context) error {
	workspaceIDs, err := older(j.OldCachesDir, time.Now())
	for _, id := range workspaceIDs {
		open, unknown := j.Runs.DB.PlacedOn(ctx, j.Runs.Host)
		if unknown != nil {
			return unknown
		}
		if !slices.ContainsFunc(open, func(r run.Run) bool { return r.WorkspaceID == id }) {
			err = errors.Join(err, j.Trees.Discard(filepath.Join(j.OldCachesDir, id)))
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
