// Package ledger is the gateway's view of one run: whether it may call its model now (admit.go), and what it has spent (record.go).
package ledger

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/retry"
	"github.com/dispatch/dispatch/internal/store"
)

// Ledger implements gateway.Ledger.
type Ledger struct {
	// lifetime ends when the server stops. Until then, writes are retried through a database outage.
	lifetime context.Context
	db       *store.Store
	run      run.Run
	earlier  earlierSpend

	mu sync.Mutex
	// waiting counts the calls of Admit that are blocked, and waitingFor is the reason of the latest.
	waiting    int
	waitingFor string
}

// New returns the ledger of a run.
func New(lifetime context.Context, db *store.Store, r run.Run) *Ledger {
	return &Ledger{lifetime: lifetime, db: db, run: r}
}

// budgetSpent returns the total of the budget that the run spends from, or zero if it has none.
func (l *Ledger) budgetSpent(ctx context.Context, db store.Reader) (int64, error) {
	if l.run.Terms.Ceiling.BudgetID == "" {
		return 0, nil
	}
	spent, err := db.BudgetSpent(ctx, l.run.Terms.Ceiling.BudgetID)
	if err != nil {
		return 0, fmt.Errorf("add up what the budget has spent: %w", err)
	}
	return spent, nil
}

// cutOff marks runs as having to end with a failure, and wakes their drivers.
func cutOff(ctx context.Context, tx *store.Tx, failure *run.Failure, runIDs ...string) error {
	for _, id := range runIDs {
		r, err := tx.UpdateRun(ctx, id, func(r *run.Run) { r.CutOff(failure) })
		if err != nil {
			return fmt.Errorf("cut run %s off: %w", run.ShortID(id), err)
		}
		tx.Notify(store.ControlTopic(r.ChainID))
	}
	return nil
}

// writeWithRetry runs a transaction, and repeats it until it succeeds or the server stops.
func (l *Ledger) writeWithRetry(change func(context.Context, *store.Tx) error) error {
	// The first try is made even while the server stops, so that a graceful stop books the calls that it interrupts.
	ctx := context.WithoutCancel(l.lifetime)
	policy := retry.Policy{
		Delay: store.RetryInterval,
		OnRetry: func(err error, failures int, _ time.Duration) {
			if failures == 1 {
				slog.Warn("a model call waits for the database", "run", l.run.ID, "error", err)
			}
		},
	}
	var writeErr error
	err := policy.Do(l.lifetime, func() error {
		writeErr = l.db.Write(ctx, func(tx *store.Tx) error { return change(ctx, tx) })
		return writeErr
	})
	if err != nil {
		return fmt.Errorf("book a model call: %w", writeErr)
	}
	return nil
}
