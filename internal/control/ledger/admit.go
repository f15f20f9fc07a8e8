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

// Admit returns once the run may call its model, or with a *run.Failure that says why it never may.
func (l *Ledger) Admit(ctx context.Context) error {
	changed, stopWatching := l.db.Watch(store.ControlTopic(l.run.ChainID))
	defer stopWatching()
	for {
		wait, err := l.check(ctx)
		if _, refused := errors.AsType[*run.Failure](err); refused {
			return err
		}
		if err != nil {
			wait = delay{reason: "the database", duration: store.RetryInterval}
		}
		if wait.reason == "" {
			return nil
		}

		l.noteWaiting(wait.reason, +1)
		select {
		case <-changed:
		case <-time.After(wait.duration):
		case <-ctx.Done():
		}
		l.noteWaiting(wait.reason, -1)
		if ctx.Err() != nil {
			return ctx.Err()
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

// check looks once at the run's state, its budget and its rate limit. It returns a *run.Failure if the call is refused.
func (l *Ledger) check(ctx context.Context) (delay, error) {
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
		return delay{}, run.Failf(run.Unknown, "the run has been stopped")
	}

	spent, err := l.budgetSpent(ctx, l.db.Reader)
	if err != nil {
		return delay{}, err
	}
	if failure := r.Terms.Ceiling.Exceeded(spent); failure != nil {
		return delay{}, l.refuse(ctx, failure)
	}
	return l.checkRateLimit(ctx, r.CredentialID)
}

// checkRateLimit returns the wait for a credential's rate limit, and cuts the run off if that is too long.
func (l *Ledger) checkRateLimit(ctx context.Context, credentialID string) (delay, error) {
	until, err := l.db.LimitedUntil(ctx, credentialID)
	if err != nil {
		return delay{}, fmt.Errorf("read the provider's rate limit: %w", err)
	}
	wait := time.Until(until)
	if wait <= 0 {
		return delay{}, nil
	}
	if wait <= maxRateLimitWait {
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

// Limited makes every run on this credential wait for the provider's reset time.
func (l *Ledger) Limited(_ context.Context, until time.Time) error {
	return l.writeWithRetry(func(ctx context.Context, tx *store.Tx) error {
		return tx.LimitUntil(ctx, l.run.CredentialID, until)
	})
}
