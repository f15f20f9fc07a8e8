package worktree

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/dispatch/dispatch/internal/platform/disk"
	"github.com/dispatch/dispatch/internal/platform/priority"
)

const (
	// lull is how long a repo must go without an order before its shelf is refilled, so that runs get to start first.
	lull = 250 * time.Millisecond
	// patrol is how often a shelf is compared with its checkout, and with the room on the disk.
	patrol = 15 * time.Second
	// A shelf that is not used shrinks to one tree, and later to none.
	shrinkAfter = time.Hour
	dropAfter   = 24 * time.Hour
	// The disk is short if less than a tenth of it is free, and less than this.
	plenty = 10 << 30
	// smallIndex is the size, in bytes, of an index whose files git reads in no time.
	smallIndex = 32 << 10
)

// keeper looks after one shelf.
type keeper struct {
	*Manager
	*shelf
	// late is true once setup has shown that it cannot run ahead.
	late bool
}

// keep fills a shelf and keeps it current, until it is dropped. The repo's next use starts a new one.
func (m *Manager) keep(ctx context.Context, s *shelf) {
	k := &keeper{Manager: m, shelf: s}
	var err error
	for wait, inUse := patrol, true; inUse && err == nil; {
		select {
		case <-ctx.Done():
			inUse = false
		case <-s.wake:
			wait = lull
		case <-time.After(wait):
			var busy bool
			if inUse, busy, err = k.tend(ctx); busy {
				wait = 0
			} else {
				wait = patrol
			}
		}
	}
	if ctx.Err() != nil {
		err = nil
	}
	m.pool.Lock()
	m.pool.drop(s)
	m.pool.Unlock()
	if err := errors.Join(err, m.bin.Discard(s.dir)); err != nil {
		slog.Warn("cannot keep ready worktrees; the repo's next run tries again", "repo", s.order.src.Location, "error", err)
	}
}

// tend does the next thing that the shelf needs, and says whether there may be more.
func (k *keeper) tend(ctx context.Context) (inUse, busy bool, err error) {
	o, size, err := k.demand(ctx)
	if err != nil || size == 0 {
		return false, false, err
	}
	ctx, interrupt := context.WithCancel(ctx)
	defer interrupt()
	k.pool.Lock()
	k.making, k.interrupt = o.plan.parts[0], interrupt
	stale := func(d *draft) bool { return !d.plan.equal(o.plan) }
	surplus, full := len(k.ready) > size, k.full(size, stale)
	d := k.take(k.shelf, func(d *draft) bool { return surplus || stale(d) })
	k.pool.Unlock()
	if full {
		return true, false, nil
	}
	if surplus && d != nil {
		k.bin.Release(d.dir)
		return true, true, nil
	}
	if err := k.stock(ctx, d, o); ctx.Err() != nil {
		return true, false, nil
	} else if err != nil {
		return false, false, err
	}
	k.pool.Lock()
	busy = !k.full(size, stale)
	k.pool.Unlock()
	// A folder that keeps changing is not chased.
	return true, busy && o.plan.stamp == o.plan.restamp(ctx), nil
}

// demand returns what the shelf should hold now, and how many of it. None means that it should go.
func (k *keeper) demand(ctx context.Context) (o order, size int, err error) {
	k.pool.Lock()
	o, idle := k.order, time.Since(k.used)
	k.pool.Unlock()
	free, total, err := disk.Room(k.Manager.dir)
	if err != nil || free < min(total/10, plenty) || idle > dropAfter {
		return o, 0, err
	}
	// A URL is asked only on behalf of a run, whose access it takes.
	if o.plan.checkout {
		id := o.plan.parts[0].mirror
		if o.plan, err = k.plan(ctx, o.src); err != nil || o.plan.parts[0].layout.Commit == "" || o.plan.parts[0].mirror != id {
			return o, 0, err
		}
	}
	if idle > shrinkAfter {
		return o, 1, nil
	}
	return o, k.PoolSize, nil
}

// stock finishes a draft, or a new one if that is nil, and shelves it.
func (k *keeper) stock(ctx context.Context, d *draft, o order) (err error) {
	if d == nil {
		if d, err = k.newDraft(); err != nil {
			return err
		}
	}
	if err = priority.Low(ctx, func(ctx context.Context) error { return k.finish(ctx, d, o) }); err == nil {
		err = k.shelve(k.shelf, d)
	}
	if err != nil {
		k.bin.Release(d.dir)
	}
	return err
}

// full needs the pool locked.
func (s *shelf) full(size int, stale func(*draft) bool) bool {
	return len(s.ready) == size && !slices.ContainsFunc(s.ready, stale)
}

// finish makes a draft ready for an order.
func (k *keeper) finish(ctx context.Context, d *draft, o order) error {
	if err := errors.Join(k.realize(context.WithValue(ctx, forPoolKey{}, true), d, o.plan), ctx.Err()); err != nil {
		return err
	}
	if err := ripen(ctx, filepath.Join(d.dir, treeName, ".git", "index")); err != nil || o.src.Setup == "" || k.late {
		return err
	}
	d.setUp = true
	// What another commit's setup left must not reach this one's space.
	cache := filepath.Join(d.dir, cacheFolder)
	if err := k.bin.Discard(cache); err != nil {
		return err
	}
	if err := k.setUp(ctx, Job{Scope: o.scope, Cache: cache, Command: o.src.Setup}, d.dir, d.repos, 0); err != nil {
		return err
	}
	var err error
	if k.late, err = k.namesItself(ctx, d); err != nil || !k.late {
		return err
	}
	d.plan = plan{}
	return k.finish(ctx, d, o)
}

// ripen dates the index of an untouched tree later than its files. Until then git would read each
// file that was written in the same second as the index, every time.
func ripen(ctx context.Context, index string) error {
	info, err := os.Stat(index)
	if err != nil || info.Size() < smallIndex {
		return err
	}
	later := info.ModTime().Truncate(time.Second).Add(time.Second)
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(time.Until(later) + 20*time.Millisecond): // files get their times from a clock that lags
		return os.Chtimes(index, later, later)
	}
}
