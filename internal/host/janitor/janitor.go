// Package janitor frees the disk space that finished work no longer needs: idle worktrees and mirrors, package files, journals and old events.
// It never deletes a run's log, messages or costs, and it keeps saved work until someone purges that.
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

// keepUploads is how long an uploaded file waits for a message that names it.
const keepUploads = 24 * time.Hour

// Janitor cleans up on one host.
type Janitor struct {
	// Host is this host's name.
	Host  string
	DB    *store.Store
	Runs  *runs.Service
	Trees *worktree.Manager
	// Save stores what an idle space holds. The space's folder is parked or deleted only if that succeeds.
	Save func(ctx context.Context, spaceID string) error
	// RunsDir holds a folder for each run.
	RunsDir string
	// OldCachesDir holds the package caches that each workspace had in data format 1.
	OldCachesDir string
	// Downloads holds the package files that spaces share.
	Downloads *downloads.Store
	// These say how long each kind of thing is kept after its last use. Zero means for ever.
	KeepTrees, KeepCaches, KeepJournals, KeepEvents time.Duration
}

// retention is the rule for one kind of thing that expires.
type retention struct {
	what string
	keep time.Duration
	// expire deletes those that were last used before the given time.
	expire func(ctx context.Context, before time.Time) error
}

// retentions returns the rules that are in force.
func (j Janitor) retentions() []retention {
	all := []retention{
		{what: "idle worktrees", keep: j.KeepTrees, expire: j.dropIdleTrees},
		{what: "unused mirrors", keep: j.KeepCaches, expire: j.Trees.Prune},
		{what: "unused package files", keep: j.KeepCaches, expire: j.deleteDownloads},
		{what: "old journals", keep: j.KeepJournals, expire: j.deleteJournals},
		{what: "old checkpoints and recordings", keep: j.KeepJournals, expire: j.DB.ExpireHistory},
		{what: "uploads that were never sent", keep: keepUploads, expire: j.DB.ExpireUploads},
		{what: "old events", keep: j.KeepEvents, expire: j.DB.Expire},
	}
	return slices.DeleteFunc(all, func(rule retention) bool { return rule.keep <= 0 })
}

// Run sweeps until ctx ends: every hour, or more often if something is kept for less than two.
// The first sweep waits too, so that it does not slow the server's start.
// Beside that it parks idle spaces.
func (j Janitor) Run(ctx context.Context) {
	defer j.startParking(ctx)()
	interval := time.Hour
	for _, rule := range j.retentions() {
		interval = min(interval, rule.keep/2)
	}
	interval = max(interval, time.Second)
	background.Loop{Name: "freeing disk space", FirstDelay: min(interval, time.Minute), Interval: interval, Step: j.sweep}.Run(ctx)
}

// sweep does every kind of cleaning once. A failure of one kind does not hold up the others.
func (j Janitor) sweep(ctx context.Context) error {
	var failures []error
	if err := j.deleteOldCaches(ctx); err != nil {
		failures = append(failures, fmt.Errorf("delete the package caches of an earlier version: %w", err))
	}
	if err := j.deletePurgedWork(ctx); err != nil {
		failures = append(failures, fmt.Errorf("delete purged work: %w", err))
	}
	for _, rule := range j.retentions() {
		if err := rule.expire(ctx, time.Now().Add(-rule.keep)); err != nil {
			failures = append(failures, fmt.Errorf("delete %s: %w", rule.what, err))
		}
	}
	return errors.Join(failures...)
}

// dropIdleTrees saves each space that has not been used since the given time, and deletes its folder.
func (j Janitor) dropIdleTrees(ctx context.Context, before time.Time) error {
	spaceIDs, err := j.Trees.Spaces()
	if err != nil {
		return fmt.Errorf("list the spaces on this host: %w", err)
	}
	var failures []error
	for _, id := range spaceIDs {
		save := func() error { return j.Save(ctx, id) }
		removeIf := func(allowed func() (bool, error)) error { return j.Trees.RemoveIf(ctx, id, allowed) }
		// A folder whose space this database does not know is left alone.
		if err := j.Runs.Evict(ctx, id, before, save, removeIf); !errors.Is(err, store.ErrNotFound) {
			failures = append(failures, err)
		}
	}
	return errors.Join(failures...)
}

// deletePurgedWork deletes this host's files of the spaces that have been purged, and then the mirrors that only their work needed.
// Such files remain when the purge went through another host, or when this one crashed in the middle of it.
func (j Janitor) deletePurgedWork(ctx context.Context) error {
	withFolder, err := j.Trees.Spaces()
	if err != nil {
		return fmt.Errorf("list the spaces on this host: %w", err)
	}
	withSavedWork, err := j.Trees.SavedSpaces()
	if err != nil {
		return fmt.Errorf("list the spaces with saved work: %w", err)
	}
	spaceIDs := slices.Concat(withFolder, withSavedWork)
	slices.Sort(spaceIDs)

	var failures []error
	for _, id := range slices.Compact(spaceIDs) {
		space, err := j.DB.Space(ctx, id)
		if errors.Is(err, store.ErrNotFound) {
			continue
		}
		if err != nil {
			return fmt.Errorf("read space %s: %w", id, err)
		}
		if space.Purged {
			failures = append(failures, j.Trees.Purge(ctx, id))
		}
	}
	failures = append(failures, j.Trees.PruneReleased(ctx))
	return errors.Join(failures...)
}

func (j Janitor) deleteDownloads(_ context.Context, before time.Time) error {
	return j.Downloads.Expire(before)
}

// deleteOldCaches deletes the package caches that a workspace's spaces shared in data format 1. No new run gets those, since
// any agent could have tampered with them. But a run from before the upgrade may still be using them, so they stay
// for as long as their workspace has an open run on this host.
func (j Janitor) deleteOldCaches(ctx context.Context) error {
	workspaceIDs, err := entriesOlderThan(j.OldCachesDir, time.Now())
	if err != nil {
		return err
	}
	var failures []error
	for _, id := range workspaceIDs {
		open, err := j.DB.PlacedOn(ctx, j.Host)
		if err != nil {
			return fmt.Errorf("list this host's open runs: %w", err)
		}
		inUse := slices.ContainsFunc(open, func(r run.Run) bool { return r.WorkspaceID == id })
		if !inUse {
			failures = append(failures, j.Trees.Discard(filepath.Join(j.OldCachesDir, id)))
		}
	}
	return errors.Join(failures...)
}

// deleteJournals deletes the folder of each run that ended before the given time. Only the journal is left in it by then.
func (j Janitor) deleteJournals(ctx context.Context, before time.Time) error {
	// A run's folder does not change after the run has ended. So a newer folder cannot be due, and its run need not be looked up.
	runIDs, err := entriesOlderThan(j.RunsDir, before)
	if err != nil {
		return err
	}
	var failures []error
	for _, id := range runIDs {
		r, err := j.DB.Run(ctx, id)
		if err != nil {
			continue // A folder is kept unless its run is known to be over.
		}
		if r.Closed() && r.EndedAt.Before(before) {
			failures = append(failures, os.RemoveAll(filepath.Join(j.RunsDir, id)))
		}
	}
	return errors.Join(failures...)
}

// entriesOlderThan names the entries of dir that were last changed before the given time. A missing dir has none.
func entriesOlderThan(dir string, before time.Time) ([]string, error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	var names []string
	for _, entry := range entries {
		info, err := entry.Info()
		if err != nil {
			continue // It has been deleted since the listing.
		}
		if info.ModTime().Before(before) {
			names = append(names, entry.Name())
		}
	}
	return names, nil
}
