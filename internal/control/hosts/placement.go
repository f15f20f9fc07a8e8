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
)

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
func (s *Service) choose(ctx context.Context, tx *store.Tx, hosts []run.Host, space run.Space) (host, waitingFor string, err error) {
	preferred, found, err := s.preferredHost(ctx, tx, hosts, space)
	if err != nil {
		return "", "", err
	}
	if !found {
		return "", "a host: all are draining or away", nil
	}
	if reason := s.whyNot(preferred); reason != "" {
		return "", reason, nil
	}
	return preferred.Name, "", nil
}

// preferredHost returns the host on which a space's next run belongs, whether or not it can take the run now.
// A space stays on the host that has its worktrees, unless that host is lost, or is draining and a better one exists.
func (s *Service) preferredHost(ctx context.Context, tx *store.Tx, hosts []run.Host, space run.Space) (preferred run.Host, found bool, err error) {
	best, found := s.leastLoaded(hosts, space)
	current, hasHost := hostNamed(hosts, space.Host)
	if !hasHost || current.Lost {
		return best, found, nil
	}
	if !current.Draining || !found || best.Draining {
		return current, true, nil
	}

	// The space can leave its draining host only if its latest work has been archived, for the next host to restore.
	last, provisioned, err := tx.LastProvisioned(ctx, space.ID)
	if err != nil {
		return run.Host{}, false, fmt.Errorf("read the last run of the space %s: %w", space.Name, err)
	}
	if provisioned && last.Latest().ArchiveID == "" {
		return current, true, nil
	}
	return best, true, nil
}

// whyNot says what a run that needs the given host must wait for, or "" if the host can take it now.
func (s *Service) whyNot(host run.Host) string {
	switch {
	case !s.isUp(host):
		return "the host " + host.Name + ", which has its space and is away"
	case host.Shortage != "":
		return "the host " + host.Name + ", which is short of " + host.Shortage
	case host.Runs >= host.Capacity:
		return fmt.Sprintf("room on the host %s, which takes %d at once", host.Name, host.Capacity)
	}
	return ""
}

// isUp reports whether a host can be given work. This host is running, so it need not wait for its own heartbeat.
func (s *Service) isUp(host run.Host) bool {
	if host.Lost {
		return false
	}
	return host.Name == s.self || host.Up(time.Now())
}

// leastLoaded returns the host with the most free capacity, among those that can take a space.
func (s *Service) leastLoaded(all []run.Host, space run.Space) (best run.Host, found bool) {
	// A draining host is a last resort, for a space whose repos another host has failed to reach.
	allowDraining := len(space.UnreachableFrom) > 0
	for _, host := range all {
		if !s.isUp(host) || slices.Contains(space.UnreachableFrom, host.Name) {
			continue
		}
		if host.Draining && !allowDraining {
			continue
		}
		if !found || cmp.Less(freeShare(best), freeShare(host)) {
			best, found = host, true
		}
	}
	return best, found
}

// freeShare ranks a host by the share of its capacity that is free. One with a shortage counts as full, and a draining one as worse.
func freeShare(host run.Host) float64 {
	switch {
	case host.Draining:
		return -1
	case host.Shortage != "":
		return 0
	default:
		return 1 - float64(host.Runs)/float64(host.Capacity)
	}
}

// Reassign takes a run off this host, which cannot reach its repos, so that it is placed again. It reports whether the run has left.
// The run stays if no other host is left to try, or if the space's latest work exists only here.
func (s *Service) Reassign(ctx context.Context, r run.Run) (left bool, err error) {
	err = s.runs.InSpace(ctx, r.SpaceID, func(tx runs.SpaceTx) (err error) {
		left, err = s.reassign(ctx, tx, r.ID)
		return err
	})
	return left, err
}

func (s *Service) reassign(ctx context.Context, tx runs.SpaceTx, runID string) (left bool, err error) {
	r, err := tx.Run(ctx, runID)
	if err != nil {
		return false, err
	}
	if !r.May(run.OpActOnHost) {
		// The run has left already, and the space may be in use on another host, so this one must not change it.
		return true, nil
	}
	last, provisioned, err := tx.LastProvisioned(ctx, r.SpaceID)
	if err != nil {
		return false, err
	}
	if provisioned && last.Host == s.self && last.Latest().ArchiveID == "" {
		return false, nil
	}

	all, err := tx.LockHosts(ctx)
	if err != nil {
		return false, err
	}
	tx.Space.UnreachableFrom = append(tx.Space.UnreachableFrom, s.self)
	if _, anotherHost := s.leastLoaded(all, *tx.Space); !anotherHost {
		// This run fails here. The space's next run may try every host again.
		tx.Space.UnreachableFrom = nil
		return false, nil
	}
	tx.Space.Host = ""
	tx.Space.Moved = true
	if _, err := tx.UpdateRun(ctx, r.ID, func(r *run.Run) { r.Requeue("") }); err != nil {
		return false, err
	}
	return true, tx.ForgetSessions(ctx, r.SpaceID)
}

// UpOrSelf returns the named host if it is up, and otherwise this one.
func (s *Service) UpOrSelf(ctx context.Context, name string) (string, error) {
	all, err := s.db.Hosts(ctx)
	if host, found := hostNamed(all, name); found && !host.Lost && s.isUp(host) {
		return name, err
	}
	return s.self, err
}
