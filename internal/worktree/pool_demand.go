package worktree

import (
	"maps"
	"os"
	"time"
)

const (
	// burstWindow is how close together spaces must start to count as one burst.
	burstWindow = 10 * time.Second
	// rememberBurst is how long after a burst the pool stays ready for another like it.
	rememberBurst = 30 * time.Minute
	// maxBurst is the most ready trees that a burst adds up to.
	maxBurst = 16
)

// demand lets a repo's pool grow to the size of a recent burst of new spaces. It grows only into the room that parked spaces
// have given back, so being ready for a burst never takes more disk than the last one did.
type demand struct {
	// starting has the time at which each of the latest spaces asked for its tree.
	starting map[string]time.Time
	// burst is the most spaces that lately started together, and burstAt is when they did.
	burst   int
	burstAt time.Time
	// room counts the trees that were parked, less those that were handed out since. It is never more than burst.
	room int
}

func (d *demand) expired() bool { return time.Since(d.burstAt) > rememberBurst }

// wanted returns how many ready trees the demand calls for. A nil demand calls for none.
func (d *demand) wanted() int {
	if d == nil || d.expired() {
		return 0
	}
	return d.room
}

// countClaim records that a space has asked for a new tree. hit says whether one was ready.
func (m *Manager) countClaim(spaceID string, request treeRequest, hit bool) {
	if m.Claimed != nil {
		m.Claimed(hit)
	}
	m.pool.Lock()
	defer m.pool.Unlock()
	maps.DeleteFunc(m.pool.demand, func(_ string, d *demand) bool { return d.expired() })
	d := m.pool.demand[request.key]
	if d == nil {
		d = &demand{starting: map[string]time.Time{}}
		m.pool.demand[request.key] = d
	}
	// Spaces that follow each other are no burst, however quick they are. One that has been saved has had its turn.
	maps.DeleteFunc(d.starting, func(id string, at time.Time) bool {
		_, err := os.Stat(m.latestFile(id))
		return err == nil || time.Since(at) > burstWindow
	})
	if len(d.starting) < maxBurst {
		d.starting[spaceID] = time.Now()
	}
	if len(d.starting) >= d.burst {
		d.burst = len(d.starting)
		d.burstAt = time.Now()
	}
	d.room = max(d.room-1, 0)
}

// changeRoom tells the pool that a tree has been parked (+1) or brought back (-1). That concerns only the pool whose trees have
// no carried folders and no setup, since a parked space keeps those.
func (m *Manager) changeRoom(r repo, change int) {
	m.pool.Lock()
	defer m.pool.Unlock()
	if d := m.pool.demand[r.Mirror.Key]; d != nil {
		d.room = min(max(d.room+change, 0), d.burst)
	}
	if i := m.pool.find(r.Mirror.Key); i >= 0 {
		m.pool.repos[i].wakeRefiller()
	}
}
