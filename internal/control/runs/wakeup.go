package runs

import (
	"context"
	"errors"
	"fmt"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/temporal/contract"
)

// SendWakeUp has the workflow of a queued run check again whether it may start.
// The signal goes through the outbox, so it is sent if, and only after, the transaction commits.
func SendWakeUp(ctx context.Context, tx *store.Tx, workflowID string) error {
	err := tx.Enqueue(ctx, store.OutboxMessage{Kind: store.SignalWorkflow, WorkflowID: workflowID, Name: contract.SignalWake})
	if err != nil {
		return fmt.Errorf("wake the workflow %s: %w", workflowID, err)
	}
	return nil
}

// wakeIfQueued wakes a run if it is waiting to start.
func wakeIfQueued(ctx context.Context, tx *store.Tx, r run.Run) error {
	if !needsHost(r) || r.WaitingFor == "" {
		return nil
	}
	return SendWakeUp(ctx, tx, r.WorkflowID)
}

// wakeSuccessors wakes the runs that waited for what a run held until it closed: its turn, and its room on a host.
// It locks the hosts, so it must come after everything in the transaction that may lock another space.
func (s *Service) wakeSuccessors(ctx context.Context, tx *store.Tx, closed run.Run, recovered bool) error {
	if closed.Subagent() {
		if recovered || closed.ReadOnly() {
			return nil
		}
		return wakeWriters(ctx, tx, closed.SpawnedBy)
	}
	// A recovery keeps its chain's turn in the space. It does not keep the room, since it may wait long before it starts.
	if !recovered {
		if err := wakeNextInSpace(ctx, tx, closed); err != nil {
			return err
		}
	}
	return s.Placer.Release(ctx, tx, closed.ID)
}

// wakeNextInSpace wakes the run directly behind one that has closed. If that one had the space, the woken run starts.
// If it was stopped in the middle of the queue, the woken run only notes whom it now waits for.
func wakeNextInSpace(ctx context.Context, tx *store.Tx, closed run.Run) error {
	next, err := tx.Behind(ctx, closed.SpaceID, closed.Turn)
	if errors.Is(err, store.ErrNotFound) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("find the next run in the space %s: %w", closed.SpaceName, err)
	}
	return wakeIfQueued(ctx, tx, next)
}

// wakeWriters wakes the subagents of a run that wait for their turn to write. CheckTurn lets only the oldest go.
func wakeWriters(ctx context.Context, tx *store.Tx, parentID string) error {
	subagents, err := tx.OpenSubagents(ctx, parentID)
	if err != nil {
		return fmt.Errorf("list the subagents of run %s: %w", run.ShortID(parentID), err)
	}
	for _, subagent := range subagents {
		if subagent.ReadOnly() {
			continue
		}
		if err := wakeIfQueued(ctx, tx, subagent); err != nil {
			return err
		}
	}
	return nil
}
