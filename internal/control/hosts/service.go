// Package hosts decides where runs execute, among the hosts that share a database. It gives each run a host (placement.go)
// or a place in the queue for one (queue.go), sends this host's heartbeats and watches those of the others (heartbeat.go),
// and ends the runs of a host that is lost (evacuate.go).
package hosts

import (
	"context"

	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

// Service places runs on hosts, and moves them off. Each host has one, and all of them work on the same rows.
type Service struct {
	// Shortage, if set, names the resource of which this host has too little to start a run, or returns "".
	Shortage func() string

	runs *runs.Service
	db   *store.Store
	// self is this host's name.
	self string
}

// New returns the service of the host that r belongs to.
func New(r *runs.Service) *Service {
	return &Service{runs: r, db: r.DB, self: r.Host}
}

// OwnShortage names the resource of which this host has too little to start a run, or returns "".
func (s *Service) OwnShortage() string {
	if s.Shortage == nil {
		return ""
	}
	return s.Shortage()
}

// Drain sets whether a host is draining. A draining host gets no new spaces, and its own spaces move away at their next run.
func (s *Service) Drain(ctx context.Context, name string, draining bool) (run.Host, error) {
	var host run.Host
	err := s.db.Write(ctx, func(tx *store.Tx) error {
		all, err := tx.LockHosts(ctx)
		if err != nil {
			return err
		}
		var found bool
		host, found = hostNamed(all, name)
		if !found {
			return run.Invalidf("there is no host %q: `dispatch hosts` lists them", name)
		}
		host.Draining = draining
		if err := tx.PutHost(ctx, host); err != nil {
			return err
		}
		return s.wakeQueue(ctx, tx)
	})
	return host, err
}

func hostNamed(all []run.Host, name string) (host run.Host, found bool) {
	for _, host := range all {
		if host.Name == name {
			return host, true
		}
	}
	return run.Host{}, false
}
