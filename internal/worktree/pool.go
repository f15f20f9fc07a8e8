package worktree

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/dispatch/dispatch/internal/core/run"
)

const (
	// DefaultPoolSize is how many ready trees are kept for each repo in use.
	DefaultPoolSize = 2
	// maxShelves is how many repos count as in use: those that were asked for last.
	maxShelves = 8
	// poolFolder has a folder for each shelf, which has one for each ready tree and nothing else.
	poolFolder = "pool"
)

// pool holds trees that were made ahead of need. Its lock guards the shelves too.
type pool struct {
	sync.Mutex
	// shelves has the one that was used last at its end.
	shelves []*shelf
	// made counts the shelves so far, so that each has a folder of its own.
	made    int
	closed  bool
	keepers sync.WaitGroup
}

// shelf holds the ready trees of one repo.
type shelf struct {
	dir string
	// order is the last one, which the next is expected to be like.
	order order
	used  time.Time
	ready []*draft
	wake  chan struct{}
	stop  context.CancelFunc
	// making is the repo of the last draft that was begun, and interrupt gives that draft up.
	making    part
	interrupt context.CancelFunc
}

// order is a request for a tree.
type order struct {
	// key is the same for orders that may share trees.
	key   string
	scope string
	src   run.Source
	plan  plan
}

func orderFor(ctx context.Context, src run.Source, p plan) order {
	if src.IncludeChanges {
		src.Setup, src.Ref = "", "HEAD" // setup must see the changes, so it cannot run ahead
	}
	src.Pin, src.IncludeChanges = run.Pin{}, false
	o := order{key: p.parts[0].mirror.Key, src: src, plan: p}
	if len(src.Carry) > 0 || src.Setup != "" {
		o.scope = scopeOf(ctx)
		o.key += fmt.Sprintf("-%.12x", sha256.Sum256(fmt.Appendf(nil, "%q %q %q", o.scope, src.Carry, src.Setup)))
	}
	return o
}

func (p *pool) find(key string) int {
	return slices.IndexFunc(p.shelves, func(s *shelf) bool { return s.order.key == key })
}

// claim returns the best draft for an order, in a scratch folder: one that fits, else one to catch
// up, else an empty one.
func (m *Manager) claim(o order) (*draft, error) {
	hit := false
	if m.Claimed != nil {
		defer func() { m.Claimed(hit) }()
	}
	m.pool.Lock()
	defer m.pool.Unlock()
	if i := m.pool.find(o.key); i >= 0 && o.plan.parts[0].layout.Commit != "" {
		s := m.pool.shelves[i]
		for _, good := range []func(*draft) bool{func(d *draft) bool { return d.plan.equal(o.plan) }, func(d *draft) bool { return !d.setUp }} {
			if d := m.take(s, good); d != nil {
				hit = true
				return d, nil
			}
		}
	}
	// A new clone must not wait for work at low priority that holds the template at another commit.
	for _, s := range m.pool.shelves {
		if top := o.plan.parts[0]; m.mirrors.Cloner != nil && s.making.mirror == top.mirror && s.making.layout.Commit != top.layout.Commit {
			s.interrupt()
		}
	}
	return m.newDraft()
}

func (m *Manager) newDraft() (*draft, error) {
	dir, err := m.bin.Scratch()
	return &draft{dir: dir}, err
}

// take moves a wanted draft, if there is one, from a shelf to a scratch folder. The pool must be locked.
func (m *Manager) take(s *shelf, wanted func(*draft) bool) *draft {
	i := slices.IndexFunc(s.ready, wanted)
	if i < 0 {
		return nil
	}
	d := s.ready[i]
	s.ready = slices.Delete(s.ready, i, i+1)
	dir, err := m.bin.Take(d.dir)
	if err != nil { // someone has cleared the pool's folder to make room
		return m.take(s, wanted)
	}
	d.dir = dir
	return d
}

// shelve makes a whole draft ready.
func (m *Manager) shelve(s *shelf, d *draft) error {
	m.pool.Lock()
	defer m.pool.Unlock()
	dir := filepath.Join(s.dir, filepath.Base(d.dir))
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return err
	}
	if err := os.Rename(d.dir, dir); err != nil {
		return err
	}
	d.dir, s.ready = dir, append(s.ready, d)
	return nil
}

// restock has the pool get ready for more orders like one that was just filled.
func (m *Manager) restock(o order) {
	m.pool.Lock()
	defer m.pool.Unlock()
	if m.pool.closed || m.PoolSize <= 0 || o.plan.parts[0].layout.Commit == "" {
		return
	}
	var s *shelf
	if i := m.pool.find(o.key); i >= 0 {
		s = m.pool.shelves[i]
		m.pool.shelves = slices.Delete(m.pool.shelves, i, i+1)
	} else {
		ctx, stop := context.WithCancel(context.Background())
		m.pool.made++
		s = &shelf{dir: filepath.Join(m.dir, poolFolder, fmt.Sprint(o.key, ".", m.pool.made)), wake: make(chan struct{}, 1), stop: stop}
		m.pool.keepers.Go(func() { m.keep(ctx, s) })
	}
	s.order, s.used = o, time.Now()
	if m.pool.shelves = append(m.pool.shelves, s); len(m.pool.shelves) > maxShelves {
		m.pool.drop(m.pool.shelves[0])
	}
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// drop ends a shelf, whose keeper then deletes its trees. The pool must be locked.
func (p *pool) drop(s *shelf) {
	s.stop()
	p.shelves = slices.DeleteFunc(p.shelves, func(other *shelf) bool { return other == s })
}

func (p *pool) close() {
	p.Lock()
	p.closed = true
	for len(p.shelves) > 0 {
		p.drop(p.shelves[0])
	}
	p.Unlock()
	p.keepers.Wait()
}
