package ledger

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

// maxRateLimitWait is the longest rate limit that a live agent waits out. Past that its own client would give up,
// so the attempt ends, and the next one waits on a durable timer.
const maxRateLimitWait = 10 * time.Minute

// delay is a reason to hold a model call back, with the time after which to check again. The zero value is no delay.
type delay struct {
	reason   string
	duration time.Duration
}

// Admit returns once the run may call a model, with the index of the first of limitIDs that is not rate-limited. If all are, it waits
// for one only if mayWait is set, and otherwise returns -1. It returns a *run.Failure if the run may make no more calls.
func (l *Ledger) Admit(ctx context.Context, limitIDs []string, mayWait bool) (int, error) {
	changed, stopWatching := l.db.Watch(store.ControlTopic(l.run.ChainID))
	defer stopWatching()
	for {
		chosen, wait, err := l.check(ctx, limitIDs, mayWait)
		if _, refused := errors.AsType[*run.Failure](err); refused {
			return -1, err
		}
		if err != nil {
			wait = delay{reason: "the database", duration: store.RetryInterval}
		}
		if wait.reason == "" {
			return chosen, nil
		}

		l.noteWaiting(wait.reason, +1)
		select {
		case <-changed:
		case <-time.After(wait.duration):
		case <-ctx.Done():
		}
		l.noteWaiting(wait.reason, -1)
		if ctx.Err() != nil {
			return -1, ctx.Err()
		}
	}
}

// WaitingFor says what the run's model calls are waiting for, or "" if none waits.
func (l *Ledger) WaitingFor() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.waiting == 0 {
		return ""
	}
	return l.waitingFor
}

func (l *Ledger) noteWaiting(reason string, change int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.waiting += change
	l.waitingFor = reason
}

// check makes one try of Admit.
func (l *Ledger) check(ctx context.Context, limitIDs []string, mayWait bool) (int, delay, error) {
	wait, err := l.checkRun(ctx)
	if err != nil || wait.reason != "" {
		return -1, wait, err
	}
	chosen, until, err := FirstFree(ctx, l.db.Reader, limitIDs)
	if err != nil {
		return -1, delay{}, fmt.Errorf("read the provider's rate limit: %w", err)
	}
	if chosen >= 0 || !mayWait {
		return chosen, delay{}, nil
	}
	wait, err = l.rateLimitDelay(ctx, until)
	return -1, wait, err
}

// checkRun looks at the run's state and its budgets. It returns a *run.Failure if they refuse the call.
func (l *Ledger) checkRun(ctx context.Context) (delay, error) {
	r, err := l.db.Run(ctx, l.run.ID)
	if err != nil {
		return delay{}, fmt.Errorf("read the run: %w", err)
	}
	switch r.Permission(run.OpCallModel) {
	case run.Allowed:
	case run.HeldByPause:
		return delay{reason: "a resume", duration: time.Hour}, nil
	case run.RefusedCutOff:
		return delay{}, r.Cutoff
	default:
		return delay{}, run.Failf(run.Unknown, run.CallAfterStop)
	}

	spent, err := l.budgetSpent(ctx, l.db.Reader)
	if err != nil {
		return delay{}, err
	}
	if failure := r.Terms.Ceiling.Exceeded(spent); failure != nil {
		return delay{}, l.refuse(ctx, failure)
	}
	return delay{}, l.checkMonthlyCeiling(ctx)
}

// FirstFree returns the index of the first of the rate limits that is not in force, and the zero time.
// If all are, it returns -1 and the time at which the first of them ends.
func FirstFree(ctx context.Context, db store.Reader, limitIDs []string) (index int, until time.Time, err error) {
	for i, id := range limitIDs {
		end, err := db.LimitedUntil(ctx, id)
		if err != nil {
			return -1, time.Time{}, err
		}
		if !end.After(time.Now()) {
			return i, time.Time{}, nil
		}
		if i == 0 || end.Before(until) {
			until = end
		}
	}
	return -1, until, nil
}

// rateLimitDelay returns the wait for a rate limit to end, and cuts the run off if that is too long.
func (l *Ledger) rateLimitDelay(ctx context.Context, until time.Time) (delay, error) {
	if wait := time.Until(until); wait <= maxRateLimitWait {
		return delay{reason: run.RateLimitWait(until), duration: wait}, nil
	}
	return delay{}, l.refuse(ctx, &run.Failure{
		Family:  run.TransientUpstream,
		Code:    "rate_limited",
		RetryAt: until,
		Message: "The run must wait for " + run.RateLimitWait(until) + ".",
	})
}

// refuse cuts the run off, and returns the failure once that is recorded.
func (l *Ledger) refuse(ctx context.Context, failure *run.Failure) error {
	if err := l.db.Write(ctx, func(tx *store.Tx) error { return cutOff(ctx, tx, failure, l.run.ID) }); err != nil {
		return err
	}
	return failure
}

// Limited makes every run with this limit wait, or fall back, until the provider's reset time.
func (l *Ledger) Limited(_ context.Context, limitID string, until time.Time) error {
	return l.writeWithRetry(func(ctx context.Context, tx *store.Tx) error {
		return tx.LimitUntil(ctx, limitID, until)
	})
}
