// Package ledger is the gateway's view of one run: whether it may call its model now, and what it has spent.
package ledger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/dispatch/dispatch/internal/control/metrics"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/retry"
	"github.com/dispatch/dispatch/internal/store"
)

// maxHold is the longest rate limit that a live agent waits out in place. Past that its own client would give up,
// so the attempt ends, and the next one waits on a durable timer.
const maxHold = 10 * time.Minute

// Ledger implements gateway.Ledger.
type Ledger struct {
	// life ends when the server stops. Until then, writes ride out a database outage.
	life context.Context
	db   *store.Store
	run  run.Run

	mu     sync.Mutex
	held   int
	reason string
}

// New returns the ledger of a run.
func New(life context.Context, db *store.Store, r run.Run) *Ledger {
	return &Ledger{life: life, db: db, run: r}
}

// Holding says what the run's model calls are waiting for, if they are.
func (l *Ledger) Holding() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.held == 0 {
		return ""
	}
	return l.reason
}

func (l *Ledger) hold(reason string, by int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.held, l.reason = l.held+by, reason
}

// Admit returns once the run may call its model, or with the reason why it never may.
func (l *Ledger) Admit(ctx context.Context) error {
	control, stop := l.db.Watch(store.ControlTopic(l.run.ChainID))
	defer stop()
	for {
		reason, wait, err := l.obstacle(ctx)
		if _, refused := errors.AsType[*run.Failure](err); refused || (err == nil && reason == "") {
			return err
		}
		if err != nil {
			reason, wait = "the database", store.RetryInterval
		}
		l.hold(reason, 1)
		select {
		case <-control:
		case <-time.After(wait):
		case <-ctx.Done():
		}
		l.hold(reason, -1)
		if ctx.Err() != nil {
			return ctx.Err()
		}
	}
}

// obstacle says what stands in the way of a model call, and when to look again.
func (l *Ledger) obstacle(ctx context.Context) (reason string, wait time.Duration, err error) {
	r, err := l.db.Run(ctx, l.run.ID)
	switch {
	case err != nil:
		return "", 0, err
	case r.Cutoff != nil:
		return "", 0, r.Cutoff
	case r.Closed() || r.StoppedBy != "":
		return "", 0, run.Failf(run.Unknown, "the run has been stopped")
	case r.PausedBy != "":
		return "a resume", time.Hour, nil
	}
	spent, err := l.spent(ctx, l.db.Reader)
	if err != nil {
		return "", 0, err
	}
	if failure := r.Terms.Ceiling.Exceeded(spent); failure != nil {
		return "", 0, l.refuse(ctx, failure)
	}
	until, err := l.db.LimitedUntil(ctx, r.CredentialID)
	if wait = time.Until(until); err != nil || wait <= 0 {
		return "", 0, err
	}
	if wait <= maxHold {
		return run.RateLimitWait(until), wait, nil
	}
	failure := &run.Failure{Family: run.TransientUpstream, Code: "rate_limited", RetryAt: until, Message: "The run must wait for " + run.RateLimitWait(until) + "."}
	return "", 0, l.refuse(ctx, failure)
}

// refuse cuts the run off, and returns the failure once that is recorded.
func (l *Ledger) refuse(ctx context.Context, failure *run.Failure) error {
	if err := l.db.Write(ctx, func(tx *store.Tx) error { return cutOff(ctx, tx, failure, l.run.ID) }); err != nil {
		return err
	}
	return failure
}

func cutOff(ctx context.Context, tx *store.Tx, failure *run.Failure, runIDs ...string) error {
	for _, id := range runIDs {
		r, err := tx.UpdateRun(ctx, id, func(r *run.Run) { r.Cutoff = cmp.Or(r.Cutoff, failure) })
		if err != nil {
			return err
		}
		tx.Notify(store.ControlTopic(r.ChainID))
	}
	return nil
}

// spent is what counts against the run's ceiling.
func (l *Ledger) spent(ctx context.Context, db store.Reader) (int64, error) {
	if l.run.Terms.Ceiling.BudgetID == "" {
		return 0, nil
	}
	return db.BudgetSpent(ctx, l.run.Terms.Ceiling.BudgetID)
}

// Record books a call. Near a segment's ceiling it has the agent told to wrap up; at any ceiling it cuts the run off, and the runs above it.
func (l *Ledger) Record(_ context.Context, call run.ModelCall) error {
	return l.persist(func(ctx context.Context, tx *store.Tx) error {
		if call.Finished {
			tx.AfterCommit(func() { metrics.Spent(call.Usage) })
		}
		ceiling := l.run.Terms.Ceiling
		if err := RecordCall(ctx, tx, l.run.ID, call); err != nil || !call.Finished || ceiling.BudgetID == "" {
			return err
		}
		line := slices.Concat(l.run.Terms.Ancestors, []string{l.run.ID})
		spent, err := l.spent(ctx, tx.Reader)
		if err != nil || !ceiling.Near(spent) {
			return err
		}
		if failure := ceiling.Exceeded(spent); failure != nil {
			return cutOff(ctx, tx, failure, line...)
		}
		top, err := tx.UpdateRun(ctx, line[0], func(r *run.Run) { r.WrapUp = r.GoalID != "" })
		tx.Notify(store.ControlTopic(top.ChainID))
		return err
	})
}

// Limited makes every run on this credential wait for the provider's reset time.
func (l *Ledger) Limited(_ context.Context, until time.Time) error {
	return l.persist(func(ctx context.Context, tx *store.Tx) error { return tx.LimitUntil(ctx, l.run.CredentialID, until) })
}

func (l *Ledger) persist(change func(context.Context, *store.Tx) error) error {
	// The first try is made even while the server stops, so that a graceful stop books the calls that it cuts.
	ctx := context.WithoutCancel(l.life)
	policy := retry.Policy{
		Delay: store.RetryInterval,
		OnRetry: func(err error, failures int, _ time.Duration) {
			if failures == 1 {
				slog.Warn("a model call waits for the database", "run", l.run.ID, "error", err)
			}
		},
	}
	var writeErr error
	err := policy.Do(l.life, func() error {
		writeErr = l.db.Write(ctx, func(tx *store.Tx) error { return change(ctx, tx) })
		return writeErr
	})
	if err != nil {
		return fmt.Errorf("book a model call: %w", writeErr)
	}
	return nil
}
