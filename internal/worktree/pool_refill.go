package worktree

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/dispatch/dispatch/internal/platform/disk"
	"github.com/dispatch/dispatch/internal/platform/priority"
)

const (
	// refillDelay is how long a repo must go without a request before its pool is refilled, so that the runs start first.
	refillDelay = 250 * time.Millisecond
	// checkInterval is how often a repoPool is compared with its checkout, and the free disk space is checked.
	checkInterval = 15 * time.Second
	// An unused repoPool shrinks to one tree after shrinkAfter, and is dropped after dropAfter.
	shrinkAfter = time.Hour
	dropAfter   = 24 * time.Hour
	// The pool gives up its trees when the free space is below both enoughFreeBytes and a tenth of the disk.
	enoughFreeBytes = 10 << 30
	// smallIndex is the size, in bytes, below which an index has so few files that rereading them all costs nothing.
	smallIndex = 32 << 10
)

// TooFullForPool reports whether a disk with that many bytes free, and in all, gets no ready trees.
func TooFullForPool(free, total uint64) bool { return free < min(total/10, enoughFreeBytes) }

// refiller keeps one repoPool full and up to date.
type refiller struct {
	*Manager
	*repoPool
	// setupInPlace is true once the setup command has turned out to write the tree's path into it. Such a tree cannot be
	// moved, so the command is left for the space to run.
	setupInPlace bool
}

// runRefiller refills a repoPool until that is dropped, idle for too long, or fails, and then deletes its trees.
// The repo's next use starts a new one.
func (m *Manager) runRefiller(ctx context.Context, rp *repoPool) {
	r := &refiller{Manager: m, repoPool: rp}
	var err error
	wait := checkInterval
	inUse := true
	for inUse && err == nil {
		select {
		case <-ctx.Done():
			inUse = false
		case <-rp.wake:
			wait = refillDelay
		case <-time.After(wait):
			var busy bool
			inUse, busy, err = r.step(ctx)
			wait = checkInterval
			if busy {
				wait = 0
			}
		}
	}
	if ctx.Err() != nil {
		err = nil
	}
	m.pool.Lock()
	m.pool.drop(rp)
	m.pool.Unlock()
	if err := errors.Join(err, m.bin.Discard(rp.dir)); err != nil {
		slog.Warn("cannot keep ready worktrees; the repo's next run tries again", "repo", rp.request.src.Location, "error", err)
	}
}

// step builds, updates or deletes one tree. inUse is false if the repoPool should be dropped, and busy is true if
// there is more to do at once.
func (r *refiller) step(ctx context.Context) (inUse, busy bool, err error) {
	request, size, err := r.target(ctx)
	if err != nil {
		return false, false, err
	}
	if size == 0 {
		return false, false, nil
	}
	ctx, interrupt := context.WithCancel(ctx)
	defer interrupt()
	r.pool.Lock()
	r.making = request.plan.parts[0]
	r.interrupt = interrupt
	stale := func(d *draft) bool { return !d.plan.equal(request.plan) }
	surplus := len(r.ready) > size
	full := r.full(size, stale)
	d := r.take(r.repoPool, func(d *draft) bool { return surplus || stale(d) })
	r.pool.Unlock()
	if full {
		return true, false, nil
	}
	if surplus && d != nil {
		r.bin.Release(d.dir)
		return true, true, nil
	}
	err = r.makeReady(ctx, d, request)
	if ctx.Err() != nil {
		return true, false, nil // An interrupted draft is no failure.
	}
	if err != nil {
		return false, false, err
	}
	r.pool.Lock()
	busy = !r.full(size, stale)
	r.pool.Unlock()
	// If a carried folder changed during this step, wait for the next check. One that keeps changing would otherwise have
	// trees rebuilt without end.
	return true, busy && request.plan.stamp == request.plan.currentStamp(ctx), nil
}

// target returns which tree the repoPool should hold now, and how many of it. A size of 0 means that it should be dropped.
func (r *refiller) target(ctx context.Context) (request treeRequest, size int, err error) {
	r.pool.Lock()
	request = r.request
	idle := time.Since(r.used)
	size = max(r.PoolSize, r.pool.demand[request.key].wanted())
	r.pool.Unlock()
	free, total, err := disk.Room(r.Manager.dir)
	if err != nil {
		return request, 0, fmt.Errorf("read the free disk space: %w", err)
	}
	if TooFullForPool(free, total) || idle > dropAfter {
		return request, 0, nil
	}
	// Only a local checkout is checked for new commits. Reaching a URL takes the credentials of a run.
	if request.plan.checkout {
		id := request.plan.parts[0].mirror
		if request.plan, err = r.For(request.scope, r.Authorize).plan(ctx, request.src); err != nil {
			return request, 0, err
		}
		if top := request.plan.parts[0]; top.layout.Commit == "" || top.mirror != id {
			return request, 0, nil
		}
		// A new commit may have changed the repo's setup command, and its trees then belong in another repoPool.
		if newTreeRequest(request.scope, request.src, request.plan).key != request.key {
			return request, 0, nil
		}
	}
	if idle > shrinkAfter {
		return request, 1, nil
	}
	return request, size, nil
}

// makeReady prepares a draft at low priority, or a new draft if d is nil, and adds it to the repoPool.
func (r *refiller) makeReady(ctx context.Context, d *draft, request treeRequest) (err error) {
	if d == nil {
		if d, err = r.newDraft(); err != nil {
			return err
		}
	}
	err = priority.Low(ctx, func(ctx context.Context) error { return r.prepare(ctx, d, request) })
	if err == nil {
		err = r.addReady(r.repoPool, d)
	}
	if err != nil {
		r.bin.Release(d.dir)
	}
	return err
}

// full reports whether there are exactly size ready trees, and none is stale. The pool must be locked.
func (rp *repoPool) full(size int, stale func(*draft) bool) bool {
	return len(rp.ready) == size && !slices.ContainsFunc(rp.ready, stale)
}

// prepare fills a draft for a request, and runs the setup command in it if that can be done ahead of time.
func (r *refiller) prepare(ctx context.Context, d *draft, request treeRequest) error {
	fillErr := r.withoutURLs().fillDraft(ctx, d, request.plan)
	if err := errors.Join(fillErr, ctx.Err()); err != nil {
		return err
	}
	if err := postdateIndex(ctx, filepath.Join(d.dir, treeName, ".git", "index")); err != nil {
		return fmt.Errorf("date the index: %w", err)
	}
	if request.plan.setup == "" || r.setupInPlace {
		return nil
	}
	d.setUp = true
	// A reused draft may have the package cache of another commit's setup, which must not reach this one's space.
	cache := filepath.Join(d.dir, cacheFolder)
	if err := r.bin.Discard(cache); err != nil {
		return err
	}
	if err := r.runSetup(ctx, Job{Scope: request.scope, Cache: cache, Command: request.plan.setup}, d.dir, d.repos, 0); err != nil {
		return err
	}
	var err error
	if r.setupInPlace, err = r.containsOwnPath(ctx, d); err != nil {
		return fmt.Errorf("look for the tree's own path in it: %w", err)
	}
	if !r.setupInPlace {
		return nil
	}
	// The tree cannot be moved. Build it again, this time without the setup command.
	d.plan = plan{}
	return r.prepare(ctx, d, request)
}

// postdateIndex gives the index of an untouched tree a later modification time than any of its files.
//
// Git does not trust the cached state of a file that was written in the same second as the index (the "racy git"
// problem), and would read every such file on each `git status`. This waits for the next second, and dates the index then.
func postdateIndex(ctx context.Context, index string) error {
	// fileClockLag allows for file times coming from a coarse clock, which runs slightly behind time.Now.
	const fileClockLag = 20 * time.Millisecond
	info, err := os.Stat(index)
	if err != nil {
		return err
	}
	if info.Size() < smallIndex {
		return nil
	}
	later := info.ModTime().Truncate(time.Second).Add(time.Second)
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(time.Until(later) + fileClockLag):
		return os.Chtimes(index, later, later)
	}
}
