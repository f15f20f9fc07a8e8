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
	// maxRepoPools is how many repos get ready trees. The least recently used repo loses its own first.
	maxRepoPools = 8
	// poolFolder has a folder for each repoPool, which has a folder for each ready tree and nothing else.
	poolFolder = "pool"
)

// pool holds trees that were built ahead of need, so that a new space only has to rename one into place. Its lock also
// guards the fields of each repoPool.
type pool struct {
	sync.Mutex
	// repos is ordered by last use, the most recent last.
	repos []*repoPool
	// made counts the repoPools created so far, so that each gets a folder with a new name.
	made      int
	closed    bool
	refillers sync.WaitGroup
	// demand holds the recent demand for each repo's trees, by the key of the requests.
	demand map[string]*demand
}

// repoPool holds the ready trees of one repo. A refiller keeps it full.
type repoPool struct {
	dir string
	// request is the latest request for a tree. The next one is expected to be the same.
	request treeRequest
	used    time.Time
	ready   []*draft
	// wake tells the refiller that a tree has been requested, and stop ends it.
	wake chan struct{}
	stop context.CancelFunc
	// making is the top repo of the draft that the refiller began last, and interrupt abandons that draft.
	making    repoPlan
	interrupt context.CancelFunc
}

// treeRequest is a space's request for a tree of one source.
type treeRequest struct {
	// key is equal for requests that can be served from the same repoPool.
	key   string
	scope string
	src   run.Source
	plan  plan
}

func newTreeRequest(scope string, src run.Source, p plan) treeRequest {
	if src.IncludeChanges {
		src.Ref = "HEAD"
	}
	src.Pin = run.Pin{}

	request := treeRequest{key: p.parts[0].mirror.Key, scope: scope, src: src, plan: p}
	if len(src.Carry) > 0 || len(p.carry) > 0 || p.setup != "" {
		request.key += fmt.Sprintf("-%.12x", sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q", scope, src.Carry, p.carry, p.setup)))
	}
	return request
}

func (p *pool) find(key string) int {
	return slices.IndexFunc(p.repos, func(rp *repoPool) bool { return rp.request.key == key })
}

// claim returns the best draft for a request, in a scratch folder. It prefers a ready tree that matches the plan, then a
// ready tree that can be moved to the plan's commit, and otherwise returns an empty draft.
func (m *Manager) claim(spaceID string, request treeRequest) (*draft, error) {
	hit := false
	defer func() { m.countClaim(spaceID, request, hit) }()
	m.pool.Lock()
	defer m.pool.Unlock()
	if i := m.pool.find(request.key); i >= 0 && request.plan.parts[0].layout.Commit != "" {
		rp := m.pool.repos[i]
		matches := func(d *draft) bool { return d.plan.equal(request.plan) }
		canCatchUp := func(d *draft) bool { return !d.setUp }
		for _, good := range []func(*draft) bool{matches, canCatchUp} {
			if d := m.take(rp, good); d != nil {
				hit = true
				return d, nil
			}
		}
	}
	// The caller will now clone the mirror's template. A refiller that holds the template at another commit works at
	// low priority, and would keep the caller waiting, so it is interrupted.
	top := request.plan.parts[0]
	for _, rp := range m.pool.repos {
		if m.mirrors.Cloner != nil && rp.making.mirror == top.mirror && rp.making.layout.Commit != top.layout.Commit {
			rp.interrupt()
		}
	}
	return m.newDraft()
}

func (m *Manager) newDraft() (*draft, error) {
	dir, err := m.bin.Scratch()
	return &draft{dir: dir}, err
}

// take moves the first ready tree that wanted accepts to a scratch folder. It returns nil if there is none. The pool must be
// locked.
func (m *Manager) take(rp *repoPool, wanted func(*draft) bool) *draft {
	i := slices.IndexFunc(rp.ready, wanted)
	if i < 0 {
		return nil
	}
	d := rp.ready[i]
	rp.ready = slices.Delete(rp.ready, i, i+1)
	dir, err := m.bin.Take(d.dir)
	if err != nil {
		// The tree is gone, as when someone has cleared the pool's folder to free the disk. Try the next one.
		return m.take(rp, wanted)
	}
	d.dir = dir
	return d
}

// addReady moves a finished draft into a repoPool.
func (m *Manager) addReady(rp *repoPool, d *draft) error {
	m.pool.Lock()
	defer m.pool.Unlock()
	dir := filepath.Join(rp.dir, filepath.Base(d.dir))
	if err := os.MkdirAll(rp.dir, 0o700); err != nil {
		return err
	}
	if err := os.Rename(d.dir, dir); err != nil {
		return err
	}
	d.dir = dir
	rp.ready = append(rp.ready, d)
	return nil
}

// requestRefill has the pool prepare, in the background, for more requests like the one that was just served.
func (m *Manager) requestRefill(request treeRequest) {
	m.pool.Lock()
	defer m.pool.Unlock()
	if m.pool.closed || m.PoolSize <= 0 || request.plan.parts[0].layout.Commit == "" {
		return
	}
	var rp *repoPool
	if i := m.pool.find(request.key); i >= 0 {
		rp = m.pool.repos[i]
		m.pool.repos = slices.Delete(m.pool.repos, i, i+1)
	} else {
		ctx, stop := context.WithCancel(context.Background())
		m.pool.made++
		rp = &repoPool{
			dir:  filepath.Join(m.dir, poolFolder, fmt.Sprint(request.key, ".", m.pool.made)),
			wake: make(chan struct{}, 1),
			stop: stop,
		}
		m.pool.refillers.Go(func() { m.opened.runRefiller(ctx, rp) })
	}
	rp.request = request
	rp.used = time.Now()
	m.pool.repos = append(m.pool.repos, rp)
	if len(m.pool.repos) > maxRepoPools {
		m.pool.drop(m.pool.repos[0])
	}
	rp.wakeRefiller()
}

func (rp *repoPool) wakeRefiller() {
	select {
	case rp.wake <- struct{}{}:
	default:
	}
}

// DropSpares deletes all of the pool's ready trees, in the background. A repo's next run starts its pool again, if the
// disk has room by then.
func (m *Manager) DropSpares() {
	m.pool.Lock()
	defer m.pool.Unlock()
	clear(m.pool.demand)
	for len(m.pool.repos) > 0 {
		m.pool.drop(m.pool.repos[0])
	}
}

// drop removes a repoPool, whose refiller then deletes its trees. The pool must be locked.
func (p *pool) drop(rp *repoPool) {
	rp.stop()
	p.repos = slices.DeleteFunc(p.repos, func(other *repoPool) bool { return other == rp })
}

func (p *pool) close() {
	p.Lock()
	p.closed = true
	for len(p.repos) > 0 {
		p.drop(p.repos[0])
	}
	p.Unlock()
	p.refillers.Wait()
}
