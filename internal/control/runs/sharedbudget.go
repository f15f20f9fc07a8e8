package runs

import (
	"context"
	"errors"

	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/store"
)

// BudgetStatus is the status of the goal or orchestration whose budget has this id. Any other budget counts as active.
func BudgetStatus(ctx context.Context, db store.Reader, id string) (automation.Status, error) {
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
