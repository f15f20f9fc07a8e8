// Package worktree gives each space isolated checkouts of its repos, saves what agents do in them,
// and hands that work back to the user. It never writes to a source repo, except in Fetch.
package worktree

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/keylock"
	"github.com/dispatch/dispatch/internal/sandbox"
	"github.com/dispatch/dispatch/internal/worktree/flush"
	"github.com/dispatch/dispatch/internal/worktree/mirror"
	"github.com/dispatch/dispatch/internal/worktree/source"
	"github.com/dispatch/dispatch/internal/worktree/trash"
)

// BackendCopy is the backend that shares no blocks.
const BackendCopy = "copy"

// Manager owns the mirrors, spaces and saved work of one data folder. It is safe for concurrent
// use, but only one may be open on a folder.
type Manager struct {
	// Authorize, if set before first use, is asked before each fetch of a source or submodule that
	// is a URL, with the context of Provision or Refresh. With a token, git fetches from url, or
	// from location if that is empty. With none, it uses the configuration of the server's user.
	// Unless there is an error, release is called when the fetch is over; it may be nil.
	Authorize func(ctx context.Context, location string) (url, token string, release func(), err error)
	// Setup, if set before first use, runs a source's setup command in the sandbox. It may be called in
	// the background, with a context that carries no caller's values. Its error should hold the end of
	// the command's output. When it returns, no process of the command may be left.
	Setup func(ctx context.Context, job Job) error
	// PoolSize is how many ready trees to keep for each repo in use, or 0 for none. It starts as
	// DefaultPoolSize, and may be changed before first use.
	PoolSize int
	// Claimed, if set before first use, is told of each tree that is wanted whether the pool had one.
	Claimed func(hit bool)

	dir     string
	box     *sandbox.Sandbox
	bin     *trash.Bin
	mirrors *mirror.Set
	spaces  keylock.Locks
	peeks   keylock.Locks
	pool    pool
	// working is held for reading by all who hold a space.
	working sync.RWMutex
	flushes *flush.Log
	// written is set when a space may have changed since the last flush.
	written atomic.Bool
	// audited has a stamp of each store that was found whole, by its folder.
	audited sync.Map
}

// Open chooses the backend for good: "copy", "cow", which fails without copy-on-write, or "auto".
// It starts to delete what an earlier process left half built or half deleted.
func Open(dataDir, backend string, box *sandbox.Sandbox) (*Manager, error) {
	dir, err := filepath.Abs(dataDir)
	if err != nil {
		return nil, err
	}
	for _, name := range []string{"mirrors", "spaces", "saved/spaces", "saved/runs", "trash"} {
		if err := os.MkdirAll(filepath.Join(dir, name), 0o700); err != nil {
			return nil, err
		}
	}
	m := &Manager{box: box, PoolSize: DefaultPoolSize}
	if m.dir, err = filepath.EvalSymlinks(dir); err != nil {
		return nil, err
	}
	if m.bin, err = trash.Open(filepath.Join(m.dir, "trash")); err != nil {
		return nil, err
	}
	m.mirrors = mirror.New(filepath.Join(m.dir, "mirrors"), m.bin)
	if m.mirrors.Cloner, err = m.chooseBackend(cmp.Or(backend, "auto")); err != nil {
		return nil, errors.Join(err, m.Close())
	}
	// Ready trees are never synced to disk, so only the process that made them trusts them.
	if err := m.bin.Discard(filepath.Join(m.dir, poolFolder)); err != nil {
		return nil, errors.Join(err, m.Close())
	}
	m.relocate()
	if err := m.recoverFromPowerCut(); err != nil {
		return nil, errors.Join(err, m.Close())
	}
	return m, nil
}

// recoverFromPowerCut finds out which spaces must be verified before their next use, and repairs torn stores.
func (m *Manager) recoverFromPowerCut() error {
	spaceIDs, err := m.Spaces()
	if err != nil {
		return err
	}
	if m.flushes, err = flush.Open(m.dir, spaceIDs); err != nil {
		return err
	}
	if err := m.repairSaved(context.Background()); err != nil {
		slog.Error("some saved work is damaged; `dispatch doctor` names it", "error", err)
	}
	return nil
}

func (m *Manager) chooseBackend(wanted string) (*mirror.Cloner, error) {
	if wanted == BackendCopy {
		return nil, nil
	}
	if wanted != "auto" && wanted != "cow" {
		return nil, run.Invalidf("unknown worktree backend %q: use auto, copy or cow", wanted)
	}
	scratch, err := m.bin.Scratch()
	if err != nil {
		return nil, err
	}
	defer m.bin.Release(scratch)
	for _, cloner := range mirror.Cloners {
		if err := cloner.Probe(scratch); err == nil {
			return cloner, nil
		} else if !errors.Is(err, errors.ErrUnsupported) {
			return nil, fmt.Errorf("probe for copy-on-write: %w", err)
		}
	}
	if wanted == "cow" {
		return nil, run.Invalidf("the filesystem of %s has no copy-on-write: put the data folder on XFS, btrfs or APFS, or use --worktree auto", m.dir)
	}
	return nil, nil
}

// Backend names how trees get their files.
func (m *Manager) Backend() string {
	if m.mirrors.Cloner == nil {
		return BackendCopy
	}
	return m.mirrors.Cloner.Name
}

// Close stops the pool, and interrupts background deletion, which the next Open resumes.
func (m *Manager) Close() error {
	m.pool.close()
	m.bin.Close()
	return nil
}

// Check returns a *run.InvalidError for a source that cannot work. It uses no network.
func Check(ctx context.Context, src run.Source) error {
	_, err := Pin(ctx, src)
	return err
}

// Pin is Check that also returns where a local source stands now.
func Pin(ctx context.Context, src run.Source) (run.Pin, error) {
	var start source.Start
	var err error
	if src.Pin = (run.Pin{}); source.IsLocal(src.Location) {
		start, err = source.ResolveLocal(ctx, src)
	} else {
		err = source.Check(ctx, src)
	}
	if err == nil {
		_, err = source.Carried(ctx, start, src.Carry)
	}
	return run.Pin{Commit: start.Commit, Branch: start.Branch}, err
}

// Remove makes a space's folder vanish at once and deletes it in the background. It saves nothing
// itself; what was saved stays.
func (m *Manager) Remove(spaceID string) error {
	release, err := m.lockSpace(context.Background(), spaceID)
	if err != nil {
		return err
	}
	defer release()
	return m.bin.Discard(m.root(spaceID))
}

// Discard makes a folder of the data folder vanish at once, and deletes it in the background.
func (m *Manager) Discard(dir string) error { return m.bin.Discard(dir) }

// takeSpace locks a space, and makes sure that no power cut has left its files torn.
func (m *Manager) takeSpace(ctx context.Context, spaceID string) (release func(), err error) {
	if release, err = m.lockSpace(ctx, spaceID); err != nil {
		return nil, err
	}
	if err := m.verify(ctx, spaceID); err != nil {
		release()
		return nil, err
	}
	return release, nil
}

// lockSpace locks a space, and completes a replacement of its trees that a crash interrupted.
func (m *Manager) lockSpace(ctx context.Context, spaceID string) (release func(), err error) {
	if err := checkID(spaceID); err != nil {
		return nil, err
	}
	unlock, err := m.spaces.Take(ctx, spaceID)
	if err != nil {
		return nil, err
	}
	m.working.RLock()
	release = func() {
		m.written.Store(true)
		m.working.RUnlock()
		unlock()
	}
	if err := m.settle(spaceID); err != nil {
		release()
		return nil, err
	}
	return release, nil
}
