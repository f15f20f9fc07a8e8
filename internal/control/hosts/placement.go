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

// Place chooses the host for a run whose turn it is, and moves its space there. If there is no room for the run,
// it says what the run waits for, and adds it to the queue for a host. See queue.go.
func (s *Service) Place(ctx context.Context, tx *store.Tx, space *run.Space, r run.Run) (host, waitingFor string, err error) {
	if r.Placed != "" {
		return r.Placed, "", nil
	}
	// A subagent never waits for room. Its parent, which has room, is waiting for it.
	if r.Subagent() {
		return space.Host, "", nil
	}

	hosts, err := s.lockHosts(ctx, tx)
	if err != nil {
		return "", "", err
	}
	if err := s.reserveRoomAhead(ctx, tx, hosts, r); err != nil {
		return "", "", err
	}
	host, waitingFor, err = s.choose(ctx, tx, hosts, *space)
	if err != nil {
		return "", "", err
	}
	if waitingFor != "" {
		return "", waitingFor, tx.JoinHostQueue(ctx, r)
	}

	if space.Host != "" && space.Host != host {
		// The agents' sessions are files on the former host.
		space.Moved = true
		if err := tx.ForgetSessions(ctx, space.ID); err != nil {
			return "", "", err
		}
	}
	space.Host = host
	return host, "", tx.LeaveHostQueue(ctx, r.ID)
}

// lockHosts locks and lists the hosts. This host's shortage is measured afresh, since its row is only as new as its last heartbeat.
func (s *Service) lockHosts(ctx context.Context, tx *store.Tx) ([]run.Host, error) {
	hosts, err := tx.LockHosts(ctx)
	if err != nil {
		return nil, fmt.Errorf("lock the hosts: %w", err)
	}
	for i := range hosts {
		if hosts[i].Name == s.self {
			hosts[i].Shortage = s.OwnShortage()
		}
	}
	return hosts, nil
}

// choose returns the host for the next run in a space, or else what that run must wait for. It changes nothing.
//
// A space stays on its host unless that is lost or draining. It also stays on a draining host if there is
// no better one, or if its latest work has not been shared through the database.
func (s *Service) choose(ctx context.Context, tx *store.Tx, hosts []run.Host, space run.Space) (host, waitingFor string, err error) {
	best, found := s.roomiest(hosts, space)
	home := slices.IndexFunc(hosts, func(h run.Host) bool { return h.Name == space.Host && !h.Lost })
	if home >= 0 {
		stays := !hosts[home].Draining || !found || best.Draining
		if !stays {
			last, _, err := tx.LastProvisioned(ctx, space.ID)
			if err != nil {
				return "", "", fmt.Errorf("read the last run of the space %s: %w", space.Name, err)
			}
			stays = last.Latest().ArchiveID == ""
		}
		if stays {
			best, found = hosts[home], true
		}
	}
	if !found {
		return "", "a host: all are draining or away", nil
	}
	if reason := s.whyNot(best); reason != "" {
		return "", reason, nil
	}
	return best.Name, "", nil
}

// whyNot says what a run that needs the given host must wait for, or "" if the host can take it now.
func (s *Service) whyNot(host run.Host) string {
	switch {
	case !s.present(host):
		return "the host " + host.Name + ", which has its space and is away"
	case host.Shortage != "":
		return "the host " + host.Name + ", which is short of " + host.Shortage
	case host.Runs >= host.Capacity:
		return fmt.Sprintf("room on the host %s, which takes %d at once", host.Name, host.Capacity)
	}
	return ""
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
		if err := tx.PutHost(ctx, host); err != nil {
			return err
		}
		return s.wakeQueue(ctx, tx)
	})
	return host, err
}
