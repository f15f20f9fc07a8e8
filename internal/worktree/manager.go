package worktree

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dispatch/dispatch/internal/core/environment"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/keylock"
	"github.com/dispatch/dispatch/internal/sandbox"
	"github.com/dispatch/dispatch/internal/worktree/flush"
	"github.com/dispatch/dispatch/internal/worktree/mirror"
	"github.com/dispatch/dispatch/internal/worktree/source"
	"github.com/dispatch/dispatch/internal/worktree/trash"
)

// BackendCopy names the backend that makes plain copies of files, and so shares no disk blocks between trees.
const BackendCopy = "copy"

// Manager owns the mirrors, spaces and saved work of one data folder. It is safe for concurrent
// use, but only one may be open on a folder.
type Manager struct {
	// Authorize supplies the credentials for fetching from a URL. It is optional, and must be set before first use.
	// It serves the work that nobody in particular has asked for, such as a repair. For gives a caller its own.
	Authorize AuthorizeFunc
	// startChain is the one that was passed to StartFrom.
	startChain func(context.Context) ([]run.CheckpointContent, error)
	// scope is the one that was passed to For.
	scope string
	// Output, if it is set, gets what the setup commands print while this Manager waits for them.
	Output io.Writer

	*shared
}

// AuthorizeFunc is called before each fetch of a source or submodule that is a URL. If it returns a token, git fetches from url,
// or from location if url is empty. If it returns none, git uses the configuration of the server's user.
// Unless it fails, release (which may be nil) is called when the fetch is over.
type AuthorizeFunc func(ctx context.Context, location string) (url, token string, release func(), err error)

// For returns a Manager of the same data folder that works on behalf of one caller, and fetches with that caller's credentials.
// A ready tree that has carried folders or a setup command is only given to the scope that it was made for.
func (m *Manager) For(scope string, authorize AuthorizeFunc) *Manager {
	return &Manager{Authorize: authorize, scope: scope, shared: m.shared}
}

// shared is all that the Manager from Open has in common with those that For returns.
type shared struct {
	// opened is the Manager that Open returned. Background work uses it, so that it never has a caller's credentials.
	opened *Manager

	// Setup runs a source's setup command in the sandbox. The pool may call it in the background, with a context that has
	// none of a caller's values. Its error should include the end of the command's output, and no process of the command may
	// be left when it returns. It must be set before first use.
	Setup func(ctx context.Context, job Job) error
	// Accepted returns what the owner has agreed to for a source, in a scope. It is optional, and must be set before first use.
	Accepted func(ctx context.Context, scope, location string) (environment.Grants, error)
	// PoolSize is how many ready trees to keep for each repo in use, or 0 for none. It starts as
	// DefaultPoolSize, and may be changed before first use.
	PoolSize int
	// ParkAfter is how long a space must go unused before DueForParking names it, or 0 for never. It may be set before first use.
	ParkAfter time.Duration
	// Claimed is called for each new tree, and told whether the pool had one ready. It is optional, and must be set before
	// first use.
	Claimed func(hit bool)

	dir     string
	box     *sandbox.Sandbox
	bin     *trash.Bin
	mirrors *mirror.Set
	pool    pool
	flushes *flush.Log
	parking parking

	// spaces has a lock for each space id, held by whoever builds, saves or deletes that space.
	spaces keylock.Locks
	// peeks serializes the Peek calls on a space, and the writes to its lists of foreign commits.
	peeks keylock.Locks
	// working is read-locked while any space is locked. Prune write-locks it, to be sure that none is.
	working sync.RWMutex
	// written is set when a space may have changed since the last flush.
	written atomic.Bool
	// canOverlay reports whether a StandIn can be an overlay. It finds that out at the first call.
	canOverlay func() bool
	// audited maps the folder of each store that passed an audit to a stamp of its state at the time.
	audited sync.Map
}

// Open returns the Manager of a data folder. The backend is "copy", "cow", which fails if the filesystem has no
// copy-on-write, or "auto". Open also starts to delete, in the background, whatever an earlier process left half built or
// half deleted.
func Open(dataDir, backend string, box *sandbox.Sandbox) (*Manager, error) {
	dir, err := filepath.Abs(dataDir)
	if err != nil {
		return nil, err
	}
	for _, name := range []string{"mirrors", "spaces", "saved/spaces", "saved/runs", "trash"} {
		if err := os.MkdirAll(filepath.Join(dir, name), 0o700); err != nil {
			return nil, fmt.Errorf("make the worktrees' folders: %w", err)
		}
	}
	m := &Manager{shared: &shared{box: box, PoolSize: DefaultPoolSize}}
	m.opened = m
	m.canOverlay = sync.OnceValue(m.probeOverlay)
	m.pool.demand = map[string]*demand{}
	if m.dir, err = filepath.EvalSymlinks(dir); err != nil {
		return nil, err
	}
	if m.bin, err = trash.Open(filepath.Join(m.dir, "trash")); err != nil {
		return nil, fmt.Errorf("open the trash: %w", err)
	}
	m.mirrors = mirror.New(filepath.Join(m.dir, "mirrors"), m.bin)
	if m.mirrors.Cloner, err = m.chooseBackend(cmp.Or(backend, "auto")); err != nil {
		return nil, errors.Join(err, m.Close())
	}
	// The pool's trees are never synced to disk, so a power cut may have damaged those that an earlier process left.
	if err := m.bin.Discard(filepath.Join(m.dir, poolFolder)); err != nil {
		return nil, errors.Join(err, m.Close())
	}
	m.relocate()
	spaceIDs, err := m.Spaces()
	if err != nil {
		return nil, errors.Join(fmt.Errorf("list the spaces: %w", err), m.Close())
	}
	m.parking.start(spaceIDs)
	if err := m.recoverFromPowerCut(spaceIDs); err != nil {
		return nil, errors.Join(err, m.Close())
	}
	return m, nil
}

// recoverFromPowerCut finds out which spaces must be verified before their next use, and repairs the stores whose small
// files a power cut has damaged.
func (m *Manager) recoverFromPowerCut(spaceIDs []string) (err error) {
	if m.flushes, err = flush.Open(m.dir, spaceIDs); err != nil {
		return fmt.Errorf("open the flush log: %w", err)
	}
	if err := m.repairSaved(context.Background()); err != nil {
		slog.Error("some saved work is damaged; `dispatch doctor` names it", "error", err)
	}
	return nil
}

// chooseBackend returns the first kind of copy-on-write clone that works in the data folder, or nil for plain copies.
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
		err := cloner.Probe(scratch)
		if err == nil {
			return cloner, nil
		}
		if !errors.Is(err, errors.ErrUnsupported) {
			return nil, fmt.Errorf("probe for copy-on-write: %w", err)
		}
	}
	if wanted == "cow" {
		return nil, run.Invalidf("the filesystem of %s has no copy-on-write: put the data folder on XFS, btrfs or APFS, or use --worktree auto", m.dir)
	}
	return nil, nil
}

// Backend returns the name of the way in which trees get their files: BackendCopy, or a kind of clone.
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

// Pin checks a source as Check does. For a local source it also returns the commit and branch that it is at now.
func Pin(ctx context.Context, src run.Source) (run.Pin, error) {
	var start source.Start
	var err error
	src.Pin = run.Pin{}
	if source.IsLocal(src.Location) {
		start, err = source.ResolveLocal(ctx, src)
	} else {
		err = source.Check(ctx, src)
	}
	if err == nil {
		_, err = source.Carried(ctx, start, src.Carry)
	}
	return run.Pin{Commit: start.Commit, Branch: start.Branch}, err
}

// Root returns the path of a space's folder, which need not exist.
func (m *Manager) Root(spaceID string) string { return m.root(spaceID) }

// Remove takes a space's folder away at once, and deletes it in the background. It does not save the space first.
// Work that was saved earlier stays.
func (m *Manager) Remove(spaceID string) error {
	release, err := m.lockSpace(context.Background(), spaceID)
	if err != nil {
		return err
	}
	defer release()
	return m.bin.Discard(m.root(spaceID))
}

// Discard takes away a folder inside the data folder at once, and deletes it in the background.
func (m *Manager) Discard(dir string) error { return m.bin.Discard(dir) }

// lockAndVerify locks a space and makes its trees whole: it repairs them after a power cut, and brings them back if they are parked.
func (m *Manager) lockAndVerify(ctx context.Context, spaceID string) (release func(), err error) {
	if release, err = m.lockAsItIs(ctx, spaceID); err != nil {
		return nil, err
	}
	if err := m.unpark(ctx, spaceID); err != nil {
		release()
		return nil, err
	}
	return release, nil
}

// lockAsItIs is lockAndVerify for a caller that has no need of a parked space's trees.
func (m *Manager) lockAsItIs(ctx context.Context, spaceID string) (release func(), err error) {
	if release, err = m.lockSpace(ctx, spaceID); err != nil {
		return nil, err
	}
	if err := m.verify(ctx, spaceID); err != nil {
		release()
		return nil, err
	}
	return release, nil
}

// lockSpace locks a space, and completes a replacement of its trees that a crash interrupted. It counts as a use of the space,
// and so interrupts a Park that is under way.
func (m *Manager) lockSpace(ctx context.Context, spaceID string) (release func(), err error) {
	if err := checkID(spaceID); err != nil {
		return nil, err
	}
	endUse := m.parking.use(spaceID)
	unlock, err := m.takeSpace(ctx, spaceID)
	if err != nil {
		endUse()
		return nil, err
	}
	return func() {
		unlock()
		endUse()
	}, nil
}

// takeSpace is the part of lockSpace that Park needs too.
func (m *Manager) takeSpace(ctx context.Context, spaceID string) (release func(), err error) {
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
	if err := m.finishReplace(spaceID); err != nil {
		release()
		return nil, err
	}
	return release, nil
}
