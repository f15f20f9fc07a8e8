package lifecycle

import (
	"context"
	"errors"
	"fmt"

	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

// budgetStatus is the status of the goal or orchestration whose budget has this id. Any other budget counts as active.
func budgetStatus(ctx context.Context, db store.Reader, id string) (automation.Status, error) {
	if id == "" {
		return automation.Active, nil
	}
	goal, err := store.Goals.Get(ctx, db, id)
	if !errors.Is(err, store.ErrNotFound) {
		return goal.Status, err
	}
	orchestration, err := store.Orchestrations.Get(ctx, db, id)
	if !errors.Is(err, store.ErrNotFound) {
		return orchestration.Status, err
	}
	return automation.Active, nil
}

// stopSpenders stops every open run that spends from a budget, in whichever space it works.
func stopSpenders(ctx context.Context, tx *store.Tx, budgetID, by string) error {
	open, err := tx.OpenRuns(ctx)
	if err != nil {
		return fmt.Errorf("list the runs to stop: %w", err)
	}
	for _, r := range open {
		if r.Terms.Ceiling.BudgetID != budgetID || r.Subagent() || r.StoppedBy != "" {
			continue
		}
		err := lock(ctx, tx, r.SpaceID, func(tx locked) error { return tx.stopChain(ctx, r.ChainID, by) })
		if err != nil {
			return fmt.Errorf("stop run %s: %w", run.ShortID(r.ID), err)
		}
	}
	return nil
}
