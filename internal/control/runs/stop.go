package runs

import (
	"context"
	"errors"
	"fmt"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

// Stop asks for the end of a run's chain, and returns the chain's last attempt as it was before.
// A chain that has ended stays as it is.
func (s *Service) Stop(ctx context.Context, r run.Run, by string) (run.Run, error) {
	return s.InChain(ctx, r, func(tx SpaceTx, last run.Run) (run.Run, error) {
		return last, tx.StopChain(ctx, last.ChainID, by)
	})
}

// StopChain asks for the end of a chain in the locked space. It does nothing if there is no such chain, or if it has ended.
func (tx SpaceTx) StopChain(ctx context.Context, chainID, by string) error {
	last, err := tx.LastAttempt(ctx, chainID)
	if errors.Is(err, store.ErrNotFound) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("read the run to stop: %w", err)
	}
	if last.Closed() {
		return nil
	}
	_, err = tx.updateWithSubagents(ctx, last, func(r *run.Run) { r.RequestStop(by) })
	return err
}

// Pause has the agent of a run's chain, and its subagents, held at their next tool call or model call.
func (s *Service) Pause(ctx context.Context, r run.Run, by string) (run.Run, error) {
	return s.InChain(ctx, r, func(tx SpaceTx, last run.Run) (run.Run, error) {
		if last.Closed() {
			return last, run.Invalidf("run %s has ended, so there is nothing to pause", run.ShortID(last.ID))
		}
		return tx.pause(ctx, last, by)
	})
}

// Resume lets a paused chain go on. It refuses while the space is taken over, since only a hand-back ends that pause.
func (s *Service) Resume(ctx context.Context, r run.Run) (run.Run, error) {
	return s.InChain(ctx, r, func(tx SpaceTx, last run.Run) (run.Run, error) {
		if last.Closed() {
			return last, run.Invalidf("run %s has ended: go on with `dispatch run --space %s PROMPT`", run.ShortID(last.ID), last.SpaceName)
		}
		if tx.Space.TakeOver != nil {
			return last, run.Invalidf("%s has taken the space over: `dispatch handback %s` resumes the run", tx.Space.TakeOver.By, last.SpaceName)
		}
		return tx.resume(ctx, last)
	})
}

func (tx SpaceTx) pause(ctx context.Context, r run.Run, by string) (run.Run, error) {
	return tx.updateWithSubagents(ctx, r, func(r *run.Run) { r.RequestPause(by) })
}

func (tx SpaceTx) resume(ctx context.Context, r run.Run) (run.Run, error) {
	return tx.updateWithSubagents(ctx, r, (*run.Run).Resume)
}

// updateWithSubagents applies a transition to an open run and to all the open subagents below it, and wakes their
// drivers. It returns the changed run.
func (tx SpaceTx) updateWithSubagents(ctx context.Context, r run.Run, transition func(*run.Run)) (run.Run, error) {
	tx.Notify(store.ControlTopic(r.ChainID))
	updated, err := tx.UpdateRun(ctx, r.ID, transition)
	if err != nil {
		return r, fmt.Errorf("update run %s: %w", run.ShortID(r.ID), err)
	}
	if updated.StoppedBy != "" {
		// A driver sees the changed row at once. A run that has no driver yet may be asleep on a timer in its
		// workflow, where only a cancellation reaches it.
		if err := tx.Enqueue(ctx, store.OutboxMessage{RunID: r.ID, Kind: store.CancelWorkflow}); err != nil {
			return r, fmt.Errorf("cancel the workflow of run %s: %w", run.ShortID(r.ID), err)
		}
	}

	subagents, err := tx.OpenSubagents(ctx, r.ID)
	if err != nil {
		return r, fmt.Errorf("list the subagents of run %s: %w", run.ShortID(r.ID), err)
	}
	for _, subagent := range subagents {
		if _, err := tx.updateWithSubagents(ctx, subagent, transition); err != nil {
			return r, err
		}
	}
	return updated, nil
}
