package ledger

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/dispatch/dispatch/internal/control/metrics"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

// Record books a model call, and applies the run's ceiling once the call has finished.
func (l *Ledger) Record(_ context.Context, call run.ModelCall) error {
	return l.writeWithRetry(func(ctx context.Context, tx *store.Tx) error {
		if err := RecordCall(ctx, tx, l.run.ID, call); err != nil {
			return err
		}
		if !call.Finished {
			return nil
		}
		tx.AfterCommit(func() { metrics.Spent(call.Usage) })
		return l.applyCeiling(ctx, tx)
	})
}

// applyCeiling cuts the run off if its allowance is spent, together with the runs above it if it is a subagent.
// If the allowance is only nearly spent, and the run is a goal's segment, it has the agent told to wrap up.
func (l *Ledger) applyCeiling(ctx context.Context, tx *store.Tx) error {
	ceiling := l.run.Terms.Ceiling
	if ceiling.BudgetID == "" {
		return nil
	}
	spent, err := l.budgetSpent(ctx, tx.Reader)
	if err != nil {
		return err
	}
	if !ceiling.Near(spent) {
		return nil
	}

	topDown := slices.Concat(l.run.Terms.Ancestors, []string{l.run.ID})
	if failure := ceiling.Exceeded(spent); failure != nil {
		return cutOff(ctx, tx, failure, topDown...)
	}
	top, err := tx.UpdateRun(ctx, topDown[0], func(r *run.Run) { r.WrapUp = r.GoalID != "" })
	if err != nil {
		return fmt.Errorf("ask the agent to wrap up: %w", err)
	}
	tx.Notify(store.ControlTopic(top.ChainID))
	return nil
}

// RecordCall adds a model call's usage so far to its run, and stores a usage event when the call ends.
// A call is recorded several times while it streams. Each time only the difference is added, and a finished call
// never changes, so repeating a transaction whose commit was lost bills nothing twice.
func RecordCall(ctx context.Context, tx *store.Tx, runID string, call run.ModelCall) error {
	r, err := tx.LockRun(ctx, runID)
	if err != nil {
		return err
	}
	previous, err := tx.Call(ctx, runID, call.ID)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return err
	}
	if previous.Finished {
		return nil
	}
	if err := tx.PutCall(ctx, r, call); err != nil {
		return err
	}

	// The estimate of a call in progress is later replaced by the final count, so it must not mark the run's cost as estimated.
	if !call.Finished {
		call.Usage.Estimated = false
	}
	served := call.Finished && call.Usage != (run.Usage{})
	if served && call.Credential != "" {
		r.AddShare(call)
	}
	if err := addUsage(ctx, tx, r, call.Usage.Sub(previous.Usage)); err != nil {
		return err
	}
	if !call.Finished || r.Closed() || call.Usage.Tokens == (run.Tokens{}) {
		return nil
	}
	return tx.Append(ctx, runID, call.Event())
}

// addUsage adds usage to a locked run and, if that is a subagent, to all its ancestors, which LockRun has locked with it.
func addUsage(ctx context.Context, tx *store.Tx, r run.Run, usage run.Usage) error {
	for _, id := range r.Terms.Ancestors {
		ancestor, err := tx.Run(ctx, id)
		if err != nil {
			return err
		}
		ancestor.Usage = ancestor.Add(usage)
		ancestor.SubagentCostMicros += usage.CostMicros
		if err := tx.PutRun(ctx, ancestor); err != nil {
			return err
		}
	}
	r.Usage = r.Add(usage)
	return tx.PutRun(ctx, r)
}

// FailedOver records in the run's log, and as an event, that another target serves its model calls.
func (l *Ledger) FailedOver(_ context.Context, failover run.Failover) error {
	return l.writeWithRetry(func(ctx context.Context, tx *store.Tx) error {
		_, err := tx.UpdateRun(ctx, l.run.ID, func(r *run.Run) { r.AddFailover(failover) })
		if err != nil {
			return err
		}
		return l.appendIfOpen(ctx, tx, failover.Event())
	})
}

// Note stores an event of the gateway's.
func (l *Ledger) Note(_ context.Context, event run.Event) error {
	return l.writeWithRetry(func(ctx context.Context, tx *store.Tx) error { return l.appendIfOpen(ctx, tx, event) })
}

// appendIfOpen stores an event, unless the run has closed and so takes no more.
func (l *Ledger) appendIfOpen(ctx context.Context, tx *store.Tx, event run.Event) error {
	err := tx.Append(ctx, l.run.ID, event)
	if errors.Is(err, store.ErrStale) {
		return nil
	}
	return err
}
