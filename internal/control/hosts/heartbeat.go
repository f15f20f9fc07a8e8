// Package hosts decides where runs execute, among the hosts that share a database. It places each run, sends this host's
// heartbeats, and moves the work off a host that has sent none for the grace period.
package hosts

import (
	"cmp"
	"context"
	"errors"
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

// Member is this host.
type Member struct {
	Hosts    *Service
	Capacity int
	Grace    time.Duration
	// Cluster is the id of this host's Temporal namespace.
	Cluster string

	// accompanied is the time of the last beat, unless that found no other host that counts.
	accompanied atomic.Pointer[time.Time]
	// silent is, for each other host, its count of beats and how long that has stood still. The time is summed over
	// this host's own beats, so neither a wrong clock nor an outage of the database makes another look dead.
	silent map[string]silence
}

type silence struct {
	beats int64
	since time.Duration
}

func (m *Member) interval() time.Duration { return min(5*time.Second, m.Grace/5) }

// Join announces the host, unless it cannot work with those that are up.
func (m *Member) Join(ctx context.Context) error {
	if err := m.fits(ctx); err != nil {
		return err
	}
	if err := m.beat(ctx, 3*m.interval()); err != nil {
		return err
	}
	// Of two that join at once, at least one now sees the other.
	if err := m.fits(ctx); err != nil {
		return errors.Join(err, m.beat(ctx, 0))
	}
	return nil
}

func (m *Member) fits(ctx context.Context) error {
	hosts, err := m.Hosts.db.Hosts(ctx)
	for _, h := range hosts {
		if h.Name == m.Hosts.self || !h.Up(time.Now()) || !m.Hosts.db.Shared() {
			continue
		}
		if _, unreadable := keyring.Open[string](m.Hosts.runs.Keys, h.Proof); unreadable != nil {
			return errors.New("the host " + h.Name + " shares this database but has another secret: " +
				"set DISPATCH_SECRET here to its own, which is in the file `secret` of its data folder unless it was given one")
		}
		if h.Cluster != m.Cluster {
			return errors.New("the host " + h.Name + " shares this database but uses another Temporal: " +
				"give every host the same DISPATCH_TEMPORAL_ADDRESS and DISPATCH_TEMPORAL_NAMESPACE")
		}
	}
	return err
}

// CutOff reports whether this host has been without the database for a while, and has others that may not be.
func (m *Member) CutOff() bool {
	last := m.accompanied.Load()
	return last != nil && time.Since(*last) > min(m.Grace, 30*time.Second)
}

// Run beats until ctx ends, and then tells the others to send no more work. They take over what is here only after the grace period.
func (m *Member) Run(ctx context.Context) {
	background.Loop{
		Name:       "the host's heartbeat",
		FirstDelay: m.interval(),
		Interval:   m.interval(),
		Step: func(ctx context.Context) error {
			err := m.beat(ctx, 3*m.interval())
			if err != nil {
				m.silent = nil
			}
			return err
		},
	}.Run(ctx)

	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_ = m.beat(ctx, 0) // If this fails, the other hosts notice that the heartbeats have stopped.
}

func (m *Member) beat(ctx context.Context, validFor time.Duration) error {
	proof, err := keyring.Seal(m.Hosts.runs.Keys, m.Hosts.self)
	if err != nil {
		return err
	}
	shortage := m.Hosts.OwnShortage()
	var lost []string
	var accompanied *time.Time
	err = m.Hosts.db.Write(ctx, func(tx *store.Tx) error {
		hosts, err := tx.LockHosts(ctx)
		self := run.Host{Name: m.Hosts.self}
		for _, h := range hosts {
			switch {
			case h.Name == self.Name:
				self = h
			case h.Lost && h.Runs == 0 && time.Since(h.SeenAt) > forgetAfter:
				err = errors.Join(err, tx.DeleteHost(ctx, h.Name))
			case h.Lost || m.overdue(h):
				if lost = append(lost, h.Name); !h.Lost {
					slog.Warn("a host has stayed away past the grace period, so its runs move on", "host", h.Name)
					h.Lost = true
					err = errors.Join(err, tx.PutHost(ctx, h))
				}
			default:
				accompanied = new(time.Now())
			}
		}
		self.Heartbeats++
		self.Shortage = shortage
		self.Cluster = m.Cluster
		self.Capacity, self.Proof, self.Lost, self.SeenAt, self.DueAt = m.Capacity, proof, false, time.Now().UTC(), time.Now().Add(validFor).UTC()
		if err != nil {
			return err
		}
		if err := tx.PutHost(ctx, self); err != nil {
			return err
		}
		if validFor == 0 {
			return nil // This host is leaving.
		}
		// There may be room now: this host may be new or back, its shortage over, or another host lost.
		return m.Hosts.wakeQueue(ctx, tx)
	})
	if err == nil {
		m.accompanied.Store(accompanied)
	}
	for _, host := range lost {
		err = cmp.Or(err, m.Hosts.Evacuate(ctx, host))
	}
	return err
}

func (m *Member) overdue(h run.Host) bool {
	if m.silent == nil {
		m.silent = map[string]silence{}
	}
	s, known := m.silent[h.Name]
	if s.since += m.interval(); !known || s.beats != h.Heartbeats {
		s = silence{beats: h.Heartbeats}
	}
	m.silent[h.Name] = s
	return s.since >= m.Grace
}
