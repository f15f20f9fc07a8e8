// Package worktree gives each space isolated checkouts of its repos, saves what agents do in them,
// and hands that work back to the user. It never writes to a source repo, except in Fetch.
package worktree

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/dispatch/dispatch/internal/run"
	"github.com/dispatch/dispatch/internal/sandbox"
	"github.com/dispatch/dispatch/internal/worktree/mirror"
	"github.com/dispatch/dispatch/internal/worktree/reflink"
	"github.com/dispatch/dispatch/internal/worktree/source"
	"github.com/dispatch/dispatch/internal/worktree/trash"
	"github.com/dispatch/dispatch/internal/worktree/turn"
)

// The backends that Manager.Backend can name.
const (
	BackendCopy    = "copy"
	BackendReflink = "reflink"
)

// Manager owns the mirrors, spaces and saved work of one data folder. It is safe for concurrent
// use, but only one may be open on a folder.
type Manager struct {
	// Authorize, if set before first use, is asked before each fetch of a source or submodule that
	// is a URL, with the context of Provision or Refresh. With a token, git fetches from url, or
	// from location if that is empty. With none, it uses the configuration of the server's user.
	// Unless there is an error, release is called when the fetch is over; it may be nil.
	Authorize func(ctx context.Context, location string) (url, token string, release func(), err error)

	dir     string
	backend string
	box     *sandbox.Sandbox
	bin     *trash.Bin
	mirrors *mirror.Set
	spaces  turn.Locks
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
	m := &Manager{box: box}
	if m.dir, err = filepath.EvalSymlinks(dir); err != nil {
		return nil, err
	}
	if m.bin, err = trash.Open(filepath.Join(m.dir, "trash")); err != nil {
		return nil, err
	}
	m.mirrors = mirror.New(filepath.Join(m.dir, "mirrors"), m.bin)
	if m.backend, err = m.chooseBackend(cmp.Or(backend, "auto")); err != nil {
		return nil, errors.Join(err, m.Close())
	}
	return m, nil
}

func (m *Manager) chooseBackend(wanted string) (string, error) {
	if wanted == BackendCopy {
		return BackendCopy, nil
	}
	if wanted != "auto" && wanted != "cow" {
		return "", run.Invalidf("unknown worktree backend %q: use auto, copy or cow", wanted)
	}
	scratch, err := m.bin.Scratch()
	if err != nil {
		return "", err
	}
	defer m.bin.Release(scratch)
	switch err := reflink.Probe(scratch); {
	case err == nil:
		return BackendReflink, nil
	case !errors.Is(err, errors.ErrUnsupported):
		return "", fmt.Errorf("probe for copy-on-write: %w", err)
	case wanted == "cow":
		return "", run.Invalidf("the filesystem of %s has no copy-on-write: put the data folder on XFS or btrfs, or use --worktree auto", m.dir)
	}
	return BackendCopy, nil
}

// Backend names how trees get their files.
func (m *Manager) Backend() string { return m.backend }

// Close interrupts background deletion, which the next Open resumes.
func (m *Manager) Close() error {
	m.bin.Close()
	return nil
}

// Check returns a *run.InvalidError for a source that cannot work. It uses no network.
func Check(ctx context.Context, src run.Source) error { return source.Check(ctx, src) }

// Pin is Check that also returns where a local source stands now.
func Pin(ctx context.Context, src run.Source) (run.Pin, error) {
	if !source.IsLocal(src.Location) {
		return run.Pin{}, Check(ctx, src)
	}
	src.Pin = run.Pin{}
	start, err := source.ResolveLocal(ctx, src)
	return run.Pin{Commit: start.Commit, Branch: start.Branch}, err
}

// Remove makes a space's folder vanish at once and deletes it in the background. It saves nothing
// itself; what was saved stays.
func (m *Manager) Remove(spaceID string) error {
	release, err := m.takeSpace(context.Background(), spaceID)
	if err != nil {
		return err
	}
	defer release()
	return m.bin.Discard(m.root(spaceID))
}

// takeSpace locks a space, and completes a replacement of its trees that a crash interrupted.
func (m *Manager) takeSpace(ctx context.Context, spaceID string) (release func(), err error) {
	if err := checkID(spaceID); err != nil {
		return nil, err
	}
	if release, err = m.spaces.Take(ctx, spaceID); err != nil {
		return nil, err
	}
	if err := m.settle(spaceID); err != nil {
		release()
		return nil, err
	}
	return release, nil
}
