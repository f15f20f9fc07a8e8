package hosts

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/temporal/contract"
)

// Service places runs on hosts, as seen from this host.
type Service struct {
	// Shortage, if set, says what this host has too little of to start a run.
	Shortage func() string

	runs *runs.Service
	db   *store.Store
	// self is this host's name.
	self string
}

// New returns the service of the host that r runs on.
func New(r *runs.Service) *Service {
	return &Service{runs: r, db: r.DB, self: r.Host}
}

// Place chooses the host for a run whose turn it is, or says what it waits for. A space stays where it is unless that host is lost or draining.
func (s *Service) Place(ctx context.Context, tx *store.Tx, space *run.Space, r run.Run) (host, waitingFor string, err error) {
	if r.Placed != "" || r.Subagent() { // which never waits for room, since its parent waits for it
		return cmp.Or(r.Placed, space.Host), "", nil
	}
	hosts, err := tx.LockHosts(ctx)
	if err != nil {
		return "", "", err
	}
	for i, h := range hosts {
		if h.Name == s.self { // its row is only as fresh as its last heartbeat
			hosts[i].Shortage = s.OwnShortage()
		}
	}
	best, found := s.roomiest(hosts, *space)
	if i := slices.IndexFunc(hosts, func(h run.Host) bool { return h.Name == space.Host && !h.Lost }); i >= 0 {
		last, _, err := tx.LastProvisioned(ctx, space.ID)
		if err != nil {
			return "", "", err
		}
		if !hosts[i].Draining || !found || best.Draining || last.Latest().ArchiveID == "" {
			best, found = hosts[i], true
		}
	}
	switch {
	case !found:
		return "", "a host: all are draining or away", nil
	case !s.present(best):
		return "", "the host " + best.Name + ", which has its space and is away", nil
	case best.Shortage != "":
		return "", "the host " + best.Name + ", which is short of " + best.Shortage, nil
	case best.Runs >= best.Capacity:
		return "", fmt.Sprintf("room on the host %s, which takes %d at once", best.Name, best.Capacity), nil
	case space.Host != "" && space.Host != best.Name:
		space.Moved, err = true, tx.ForgetSessions(ctx, space.ID)
	}
	space.Host = best.Name
	return best.Name, "", err
}

// OwnShortage says what this host has too little of to start a run, or nothing.
func (s *Service) OwnShortage() string {
	if s.Shortage == nil {
		return ""
	}
	return s.Shortage()
}

func (s *Service) present(h run.Host) bool { return !h.Lost && (h.Name == s.self || h.Up(time.Now())) }

// roomiest is the host with the most room among those that can take a space. A draining one does only for a space that the others cannot reach.
func (s *Service) roomiest(hosts []run.Host, space run.Space) (best run.Host, found bool) {
	hosts = slices.DeleteFunc(slices.Clone(hosts), func(h run.Host) bool {
		return !s.present(h) || slices.Contains(space.UnreachableFrom, h.Name) || (h.Draining && len(space.UnreachableFrom) == 0)
	})
	if len(hosts) == 0 {
		return best, false
	}
	room := func(h run.Host) float64 {
		if h.Draining {
			return -1
		}
		if h.Shortage != "" {
			return 0
		}
		return 1 - float64(h.Runs)/float64(h.Capacity)
	}
	return slices.MaxFunc(hosts, func(a, b run.Host) int { return cmp.Compare(room(a), room(b)) }), true
}

// Reassign has a run placed again because this host cannot reach its repos. It reports false if no other host is left to try,
// or if the space's latest work is here alone.
func (s *Service) Reassign(ctx context.Context, r run.Run) (shunned bool, err error) {
	err = s.runs.InSpace(ctx, r.SpaceID, func(tx runs.SpaceTx) error {
		if now, err := tx.Run(ctx, r.ID); err != nil || now.Closed() || now.HostLost {
			shunned = true // the space is no longer this host's to give away
			return err
		}
		last, found, err := tx.LastProvisioned(ctx, r.SpaceID)
		if err != nil || (found && last.Host == s.self && last.Latest().ArchiveID == "") {
			return err
		}
		hosts, err := tx.LockHosts(ctx)
		tx.Space.UnreachableFrom = append(tx.Space.UnreachableFrom, s.self)
		if _, shunned = s.roomiest(hosts, *tx.Space); !shunned || err != nil {
			tx.Space.UnreachableFrom = nil
			return err
		}
		tx.Space.Host, tx.Space.Moved = "", true
		_, err = tx.UpdateRun(ctx, r.ID, func(r *run.Run) { r.Placed = "" })
		return cmp.Or(err, tx.ForgetSessions(ctx, r.SpaceID))
	})
	return shunned, err
}

// Evacuate ends the runs of a lost host, and has their workflows stop waiting for it. From then on
// the gateway serves their agents nothing, wherever they are. It can be repeated.
func (s *Service) Evacuate(ctx context.Context, host string) error {
	stranded, err := s.db.PlacedOn(ctx, host)
	for _, r := range stranded {
		if err == nil && !r.HostLost {
			err = s.runs.InSpace(ctx, r.SpaceID, func(tx runs.SpaceTx) error { return strand(ctx, tx, r.ID, host) })
		}
	}
	return err
}

func strand(ctx context.Context, tx runs.SpaceTx, runID, host string) error {
	hosts, err := tx.LockHosts(ctx)
	if !slices.ContainsFunc(hosts, func(h run.Host) bool { return h.Name == host && h.Lost }) {
		return err
	}
	if r, err := tx.Run(ctx, runID); err != nil || r.HostLost {
		return err
	}
	r, err := tx.UpdateRun(ctx, runID, func(r *run.Run) {
		r.HostLost, r.Cutoff = true, run.Failf(run.ProcessLost, "The host %s stayed away past the grace period. What was not saved there is lost.", host)
		// An outcome stands only if its work was saved. A subagent is not recovered, since its parent is.
		if r.SavedAs != r.ID {
			r.Ending = &run.Ending{Failure: r.Cutoff}
		}
		if r.Subagent() {
			r.StoppedBy = cmp.Or(r.StoppedBy, "the loss of its host")
		}
	})
	if err != nil || r.Closed() {
		return err
	}
	// Those that still wait for their turn have no host, and must not start beside the recovery.
	subagents, err := tx.OpenSubagents(ctx, r.ID)
	for _, subagent := range subagents {
		err = cmp.Or(err, strand(ctx, tx, subagent.ID, host))
	}
	tx.Notify(store.ControlTopic(r.ChainID))
	errand := store.OutboxMessage{Kind: store.SignalWorkflow, WorkflowID: r.WorkflowID, Name: contract.SignalHostLost}
	return cmp.Or(err, tx.KeepArchive(ctx, r.ArchiveID), store.EnqueueWithInput(ctx, tx.Tx, errand, host))
}

// Drain keeps new spaces off a host, or lets them come again.
func (s *Service) Drain(ctx context.Context, name string, draining bool) (host run.Host, err error) {
	err = s.db.Write(ctx, func(tx *store.Tx) error {
		hosts, err := tx.LockHosts(ctx)
		i := slices.IndexFunc(hosts, func(h run.Host) bool { return h.Name == name })
		if err != nil || i < 0 {
			return cmp.Or(err, run.Invalidf("there is no host %q: `dispatch hosts` lists them", name))
		}
		host = hosts[i]
		host.Draining = draining
		return tx.PutHost(ctx, host)
	})
	return host, err
}
