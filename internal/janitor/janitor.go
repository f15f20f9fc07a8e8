// Package janitor gives back the disk that finished work no longer needs: idle worktrees, journals and old events.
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
	// RunsDir holds a folder for each run.
	RunsDir string
	// These say how long each thing is kept after its last use. Zero is for ever.
	KeepTrees, KeepJournals, KeepEvents time.Duration
}

// Run sweeps at intervals until ctx ends. The first sweep waits too, so that it does not slow a start.
func (j Janitor) Run(ctx context.Context) {
	interval := time.Hour
	for _, keep := range []time.Duration{j.KeepTrees, j.KeepJournals, j.KeepEvents} {
		if keep > 0 {
			interval = min(interval, max(keep/2, time.Second))
		}
	}
	for wait := min(interval, time.Minute); ; wait = interval {
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return
		}
		err := errors.Join(sweep(ctx, j.KeepTrees, j.trees), sweep(ctx, j.KeepJournals, j.journals), sweep(ctx, j.KeepEvents, j.Runs.DB.Expire))
		if err != nil && ctx.Err() == nil {
			slog.Warn("some disk could not be given back yet", "error", err)
		}
	}
}

func sweep(ctx context.Context, keep time.Duration, remove func(ctx context.Context, before time.Time) error) error {
	if keep == 0 {
		return nil
	}
	return remove(ctx, time.Now().Add(-keep))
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

func (j Janitor) journals(ctx context.Context, before time.Time) error {
	folders, err := os.ReadDir(j.RunsDir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	// A folder is at least as old as its run's end, so the young ones need no look at the database.
	for _, folder := range slices.DeleteFunc(folders, func(folder fs.DirEntry) bool {
		info, err := folder.Info()
		return err != nil || info.ModTime().After(before)
	}) {
		var r run.Run
		if r, _ = j.Runs.DB.Run(ctx, folder.Name()); r.Closed() && r.EndedAt.Before(before) {
			err = errors.Join(err, os.RemoveAll(filepath.Join(j.RunsDir, folder.Name())))
		}
	}
	return err
}
