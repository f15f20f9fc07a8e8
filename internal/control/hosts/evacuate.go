package hosts

import (
	"context"
	"fmt"

	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/temporal/contract"
)

// Evacuate fails the open runs of a lost host, and signals their workflows, which then recover them on another host.
// From then on the gateway refuses those runs' agents, in case the lost host is only cut off and they are still running.
// It is safe to repeat.
func (s *Service) Evacuate(ctx context.Context, hostName string) error {
	placed, err := s.db.PlacedOn(ctx, hostName)
	if err != nil {
		return err
	}
	for _, r := range placed {
		if r.HostLost {
			continue
		}
		err := s.runs.InSpace(ctx, r.SpaceID, func(tx runs.SpaceTx) error {
			all, err := tx.LockHosts(ctx)
			if err != nil {
				return err
			}
			if host, found := hostNamed(all, hostName); !found || !host.Lost { // it has come back meanwhile
				return nil
			}
			return markHostLost(ctx, tx, r.ID, hostName)
		})
		if err != nil {
			return fmt.Errorf("take run %s off the lost host %s: %w", run.ShortID(r.ID), hostName, err)
		}
	}
	return nil
}

// markHostLost records in a run, and in all its subagents, that their host is lost.
func markHostLost(ctx context.Context, tx runs.SpaceTx, runID, hostName string) error {
	r, err := tx.Run(ctx, runID)
	if err != nil {
		return err
	}
	if r.HostLost {
		return nil
	}
	r, err = tx.UpdateRun(ctx, runID, func(r *run.Run) { r.LoseHost(hostName) })
	if err != nil {
		return err
	}
	if r.Closed() { // it closed before it could be locked, so UpdateRun left it as it was
		return nil
	}

	// Mark the run's subagents as lost too. Evacuate misses the queued ones, which have no host yet,
	// and those would otherwise start while the parent's recovery runs.
	subagents, err := tx.OpenSubagents(ctx, r.ID)
	if err != nil {
		return err
	}
	for _, subagent := range subagents {
		if err := markHostLost(ctx, tx, subagent.ID, hostName); err != nil {
			return err
		}
	}

	// The run's latest archive is now all that is left of its work, so the next save must not replace it.
	if err := tx.KeepArchive(ctx, r.ArchiveID); err != nil {
		return err
	}
	tx.Notify(store.ControlTopic(r.ChainID))
	signal := store.OutboxMessage{Kind: store.SignalWorkflow, WorkflowID: r.WorkflowID, Name: contract.SignalHostLost}
	return store.EnqueueWithInput(ctx, tx.Tx, signal, hostName)
}
