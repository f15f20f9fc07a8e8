package worktree

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"
)

// longPatience is the least wait before a space is parked if it has been brought back once, since it is then likely to be used
// again. It is also the longest wait before another try at a space that could not be parked.
const longPatience = time.Hour

// parking tracks the use of the spaces, to tell which may be parked. It is only in memory, so that looking costs nothing.
type parking struct {
	mu sync.Mutex
	// idleSince has the end of each space's last use, until there is nothing more to do about the space. A time in the future
	// puts its parking off.
	idleSince map[string]time.Time
	// backoff has how long the parking of each space was last put off.
	backoff map[string]time.Duration
	// users counts those who hold each space's lock, wait for it, or have called Unpark and not yet released the space.
	users map[string]int
	// interrupt cancels the Park that is under way in a space.
	interrupt map[string]context.CancelFunc
}

// start counts the spaces that an earlier process left as idle from now.
func (p *parking) start(spaceIDs []string) {
	p.idleSince = map[string]time.Time{}
	p.backoff = map[string]time.Duration{}
	p.users = map[string]int{}
	p.interrupt = map[string]context.CancelFunc{}
	for _, id := range spaceIDs {
		p.idleSince[id] = time.Now()
	}
}

// use keeps a space from being parked until end is called, and interrupts a Park that is under way.
func (p *parking) use(spaceID string) (end func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.users[spaceID]++
	if interrupt := p.interrupt[spaceID]; interrupt != nil {
		interrupt()
	}
	return sync.OnceFunc(func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.idleSince[spaceID] = time.Now()
		p.users[spaceID]--
		if p.users[spaceID] == 0 {
			delete(p.users, spaceID)
		}
	})
}

// begin returns a context that ends at the space's next use, which is at once if it is in use now.
func (p *parking) begin(ctx context.Context, spaceID string) (_ context.Context, end func()) {
	ctx, cancel := context.WithCancel(ctx)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.interrupt[spaceID] = cancel
	if p.users[spaceID] > 0 {
		cancel()
	}
	return ctx, func() {
		cancel()
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.interrupt, spaceID)
	}
}

func (p *parking) underWay(spaceID string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.interrupt[spaceID] != nil
}

// putOff has a space tried again later: soon at first, since its use may be a passing one, and then ever more seldom.
func (p *parking) putOff(spaceID string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.backoff[spaceID] = min(4*p.backoff[spaceID]+time.Second, longPatience)
	p.idleSince[spaceID] = time.Now().Add(p.backoff[spaceID])
}

// settle forgets a space that is parked, or is not worth it.
func (p *parking) settle(spaceID string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.backoff, spaceID)
}

// DueForParking lists the spaces that have gone unused for ParkAfter. It names each once, until it is used again or Park has
// put it off. With copy-on-write it names none, since their unchanged files take no room.
func (m *Manager) DueForParking() (spaceIDs []string) {
	p := &m.parking
	p.mu.Lock()
	defer p.mu.Unlock()
	if m.ParkAfter <= 0 || m.mirrors.Cloner != nil {
		clear(p.idleSince)
	}
	for id, since := range p.idleSince {
		idle := time.Since(since)
		if idle < m.ParkAfter || p.users[id] > 0 {
			continue
		}
		if idle < longPatience && m.wasRevisited(id) {
			continue
		}
		delete(p.idleSince, id)
		spaceIDs = append(spaceIDs, id)
	}
	return spaceIDs
}

// wasRevisited reports whether a space's trees have been wanted again after it was idle.
func (m *Manager) wasRevisited(spaceID string) bool {
	return slices.ContainsFunc([]string{unparkedFile, revisitedFile}, func(name string) bool {
		_, err := os.Stat(filepath.Join(m.root(spaceID), name))
		return err == nil
	})
}
