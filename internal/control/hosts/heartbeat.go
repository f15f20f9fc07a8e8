package hosts

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/dispatch/dispatch/internal/control/keyring"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/background"
	"github.com/dispatch/dispatch/internal/store"
)

// forgetAfter is how long a lost host stays in the list. One that comes back later joins as a new one.
const forgetAfter = 30 * 24 * time.Hour

// Member is this host's membership among the hosts that share a database. It sends this host's heartbeats.
// With each one it also checks the others, and declares lost any that has sent none for the grace period.
type Member struct {
	Hosts *Service
	// Capacity is how many runs this host takes at once.
	Capacity int
	// Grace is how long another host may be silent before its runs are recovered elsewhere.
	Grace time.Duration
	// Cluster is the id of this host's Temporal namespace.
	Cluster string

	// lastSawPeers is the time of the last successful heartbeat, or nil if that found no other host that is not lost.
	lastSawPeers atomic.Pointer[time.Time]
	// silent records for each other host how long it has sent no heartbeat.
	silent map[string]silence
}

// silence is how long a host's count of heartbeats has stayed the same. The duration is not read from a clock: it grows by one
// interval with each successful heartbeat of this host. So neither a wrong clock nor a database outage makes another host look dead.
type silence struct {
	heartbeats int64
	duration   time.Duration
}

// interval is the time between heartbeats.
func (m *Member) interval() time.Duration { return min(5*time.Second, m.Grace/5) }

// validity is how long after a heartbeat the other hosts count this one as up.
func (m *Member) validity() time.Duration { return 3 * m.interval() }

// Join sends the first heartbeat. It fails if a running host has another secret or uses another Temporal.
func (m *Member) Join(ctx context.Context) error {
	if err := m.checkPeers(ctx); err != nil {
		return err
	}
	if err := m.beat(ctx, m.validity()); err != nil {
		return fmt.Errorf("send the first heartbeat: %w", err)
	}
	// Two hosts that join at the same moment both pass the first check. At least one of them now sees the other, and withdraws.
	if err := m.checkPeers(ctx); err != nil {
		return errors.Join(err, m.beat(ctx, 0))
	}
	return nil
}

// checkPeers fails if this host cannot work together with one that is up.
func (m *Member) checkPeers(ctx context.Context) error {
	if !m.Hosts.db.Shared() {
		return nil
	}
	all, err := m.Hosts.db.Hosts(ctx)
	if err != nil {
		return err
	}
	for _, peer := range all {
		if peer.Name == m.Hosts.self || !peer.Up(time.Now()) {
			continue
		}
		if _, err := keyring.Open[string](m.Hosts.runs.Keys, peer.Proof); err != nil {
			return errors.New("the host " + peer.Name + " shares this database but has another secret: " +
				"set DISPATCH_SECRET here to its own, which is in the file `secret` of its data folder unless it was given one")
		}
		if peer.Cluster != m.Cluster {
			return errors.New("the host " + peer.Name + " shares this database but uses another Temporal: " +
				"give every host the same DISPATCH_TEMPORAL_ADDRESS and DISPATCH_TEMPORAL_NAMESPACE")
		}
	}
	return nil
}

// CutOff reports whether this host has been unable to reach the database for a while, and there are other hosts that may still reach it.
// It should then leave shared work to them. A host that is alone is never cut off.
func (m *Member) CutOff() bool {
	last := m.lastSawPeers.Load()
	return last != nil && time.Since(*last) > min(m.Grace, 30*time.Second)
}

// Run sends heartbeats until ctx ends. It then marks this host as away, so that it is given no new runs.
// The runs that it already has are recovered elsewhere only if it stays away for the grace period.
func (m *Member) Run(ctx context.Context) {
	background.Loop{
		Name:       "the host's heartbeat",
		FirstDelay: m.interval(),
		Interval:   m.interval(),
		Step: func(ctx context.Context) error {
			err := m.beat(ctx, m.validity())
			if err != nil {
				// The others may have had the same trouble, so their silence is counted from zero again.
				m.silent = nil
			}
			return err
		},
	}.Run(ctx)

	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_ = m.beat(ctx, 0) // If this fails, the other hosts notice that the heartbeats have stopped.
}

// beat stores one heartbeat, by which this host counts as up for validFor, and evacuates the hosts that are lost.
func (m *Member) beat(ctx context.Context, validFor time.Duration) error {
	proof, err := keyring.Seal(m.Hosts.runs.Keys, m.Hosts.self)
	if err != nil {
		return fmt.Errorf("encrypt the proof of this host's secret: %w", err)
	}
	shortage := m.Hosts.OwnShortage()

	var peers peerReview
	err = m.Hosts.db.Write(ctx, func(tx *store.Tx) error {
		all, err := tx.LockHosts(ctx)
		if err != nil {
			return err
		}
		peers, err = m.reviewPeers(ctx, tx, all)
		if err != nil {
			return err
		}
		self, _ := hostNamed(all, m.Hosts.self) // there is no row before the first heartbeat
		self.Name = m.Hosts.self
		self.Heartbeats++
		self.Shortage = shortage
		self.Cluster = m.Cluster
		self.Capacity = m.Capacity
		self.Proof = proof
		self.Lost = false
		self.SeenAt = time.Now().UTC()
		self.DueAt = time.Now().Add(validFor).UTC()
		if err := tx.PutHost(ctx, self); err != nil {
			return err
		}
		if validFor == 0 {
			return nil // This host is leaving.
		}
		// There may be room now: this host may be new or back, its shortage over, or another host lost.
		return m.Hosts.wakeQueue(ctx, tx)
	})
	if err != nil {
		return err
	}
	m.lastSawPeers.Store(peers.seenAt)

	var failures []error
	for _, name := range peers.lost {
		failures = append(failures, m.Hosts.Evacuate(ctx, name))
	}
	return errors.Join(failures...)
}

// peerReview is what one heartbeat found out about the other hosts.
type peerReview struct {
	// lost names all the lost hosts, not only those that were lost just now, so that an evacuation which failed is tried again.
	lost []string
	// seenAt is the time of the review if there is a host that is not lost, and otherwise nil.
	seenAt *time.Time
}

// reviewPeers declares lost the hosts that have been silent for the grace period, and deletes those that were lost long ago.
func (m *Member) reviewPeers(ctx context.Context, tx *store.Tx, all []run.Host) (peerReview, error) {
	var review peerReview
	for _, peer := range all {
		switch {
		case peer.Name == m.Hosts.self:
		case peer.Lost && peer.Runs == 0 && time.Since(peer.SeenAt) > forgetAfter:
			if err := tx.DeleteHost(ctx, peer.Name); err != nil {
				return review, err
			}
		case peer.Lost:
			review.lost = append(review.lost, peer.Name)
		case m.recordSilence(peer) >= m.Grace:
			slog.Warn("a host has stayed away past the grace period, so its runs move on", "host", peer.Name)
			review.lost = append(review.lost, peer.Name)
			peer.Lost = true
			if err := tx.PutHost(ctx, peer); err != nil {
				return review, err
			}
		default:
			review.seenAt = new(time.Now())
		}
	}
	return review, nil
}

// recordSilence is called once for each heartbeat of this host. It returns for how long a peer has now sent none.
func (m *Member) recordSilence(peer run.Host) time.Duration {
	if m.silent == nil {
		m.silent = map[string]silence{}
	}
	current, known := m.silent[peer.Name]
	if known && current.heartbeats == peer.Heartbeats {
		current.duration += m.interval()
	} else {
		current = silence{heartbeats: peer.Heartbeats}
	}
	m.silent[peer.Name] = current
	return current.duration
}
