package hosts

import (
	"context"
	"fmt"
	"slices"

	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

// Runs that find no room wait in one queue, in the order in which they were accepted.
//
// Room is never handed to a waiting run directly, since that would need the lock on its space. Instead, each
// transaction that frees or takes room works out, under the lock on the hosts, which waiting runs the free room
// belongs to. One that frees room wakes those runs, and they then place themselves. One that wants room for
// another run counts theirs as taken. So a run never overtakes an older one, however late that one's workflow
// gets round to asking, and a run that waits for one full host holds up nobody who can use another.

// Release takes a run out of the queue for a host, because it has closed or now waits for something else.
// It wakes the runs for which there is room after that.
func (s *Service) Release(ctx context.Context, tx *store.Tx, runID string) error {
	hosts, err := s.lockHosts(ctx, tx)
	if err != nil {
		return err
	}
	if err := tx.LeaveHostQueue(ctx, runID); err != nil {
		return fmt.Errorf("leave the queue for a host: %w", err)
	}
	return s.wakeWithin(ctx, tx, hosts)
}

// wakeQueue wakes the waiting runs for which there is room. Call it at the end of a transaction that has changed a host.
func (s *Service) wakeQueue(ctx context.Context, tx *store.Tx) error {
	hosts, err := s.lockHosts(ctx, tx)
	if err != nil {
		return err
	}
	return s.wakeWithin(ctx, tx, hosts)
}

// wakeWithin is wakeQueue for hosts that are locked already. A run is woken once, and not again until it has asked for a host.
func (s *Service) wakeWithin(ctx context.Context, tx *store.Tx, hosts []run.Host) error {
	queue, err := tx.HostQueue(ctx)
	if err != nil {
		return err
	}
	served, err := s.reserveRoom(ctx, tx, hosts, queue)
	if err != nil {
		return err
	}
	for _, queued := range served {
		if queued.Woken {
			continue
		}
		if err := tx.MarkWoken(ctx, queued.RunID); err != nil {
			return fmt.Errorf("update the queue for a host: %w", err)
		}
		if err := runs.SendWakeUp(ctx, tx, queued.WorkflowID); err != nil {
			return err
		}
	}
	return nil
}

// reserveRoomAhead counts, in hosts, the room that belongs to the waiting runs which were accepted before r.
func (s *Service) reserveRoomAhead(ctx context.Context, tx *store.Tx, hosts []run.Host, r run.Run) error {
	queue, err := tx.HostQueue(ctx)
	if err != nil {
		return err
	}
	position := slices.IndexFunc(queue, func(queued store.QueuedRun) bool {
		return queued.RunID == r.ID || queued.CreatedAt.After(r.CreatedAt)
	})
	if position >= 0 {
		queue = queue[:position]
	}
	_, err = s.reserveRoom(ctx, tx, hosts, queue)
	return err
}

// reserveRoom goes through the queue in order, and returns the runs that would get a host now.
// It adds each to the count of runs of that host, in hosts only: nothing is stored.
func (s *Service) reserveRoom(ctx context.Context, tx *store.Tx, hosts []run.Host, queue []store.QueuedRun) ([]store.QueuedRun, error) {
	hasRoom := func(host run.Host) bool { return s.whyNot(host) == "" }
	var served []store.QueuedRun
	for _, queued := range queue {
		if !slices.ContainsFunc(hosts, hasRoom) {
			break
		}
		space, err := tx.Space(ctx, queued.SpaceID)
		if err != nil {
			return nil, fmt.Errorf("read the space of a queued run: %w", err)
		}
		name, waitingFor, err := s.choose(ctx, tx, hosts, space)
		if err != nil {
			return nil, err
		}
		if waitingFor != "" {
			continue
		}
		chosen := slices.IndexFunc(hosts, func(host run.Host) bool { return host.Name == name })
		hosts[chosen].Runs++
		served = append(served, queued)
	}
	return served, nil
}
