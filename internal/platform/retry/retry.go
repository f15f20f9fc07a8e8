// Package retry repeats an operation that failed, with backoff.
//
// It is a thin layer over github.com/cenkalti/backoff. It states a schedule as one value, and differs from that
// library's defaults in two ways: there is no time limit unless one is set, and a cancelled wait returns ctx.Err.
package retry

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// Policy says which failures are retried, how often, and after what waits. Only Delay is required.
type Policy struct {
	// Delay is the wait after the first failure.
	Delay time.Duration
	// MaxDelay, if set, makes the wait grow after each failure until it reaches this length.
	MaxDelay time.Duration
	// Multiplier is the factor by which the wait grows. Zero means 2.
	Multiplier float64
	// Jitter shortens each wait at random by up to this fraction, so that clients which failed together
	// do not all return together.
	Jitter float64
	// MinDelay, if set, returns the shortest wait that a failure calls for, such as a server's Retry-After.
	MinDelay func(err error) time.Duration

	// MaxTries limits the number of tries, including the first. Zero means no limit.
	MaxTries int
	// MaxElapsed is the time after which no new try begins. Zero means no limit.
	MaxElapsed time.Duration
	// ResetAfter, if set, treats a try that lasted longer than this as the first one again.
	// It suits long-lived connections, whose occasional losses should not add up to MaxTries.
	ResetAfter time.Duration

	// Retryable reports whether a failure is worth another try. If it is nil, all are.
	Retryable func(err error) bool
	// OnRetry, if set, is called before each wait. The failures are counted from 1.
	OnRetry func(err error, failures int, wait time.Duration)
}

// Do calls operation until it succeeds or the policy gives up, and returns its last error.
// The first try is made even if ctx has ended. If ctx ends while another try is due, Do returns ctx.Err().
func (p Policy) Do(ctx context.Context, operation func() error) error {
	_, err := Value(ctx, p, func() (struct{}, error) { return struct{}{}, operation() })
	return err
}

// Value is Policy.Do for an operation with a result. It returns the result of the last try.
func Value[T any](ctx context.Context, policy Policy, operation func() (T, error)) (T, error) {
	waits := newSchedule(policy)
	gaveUp := false
	try := func() (T, error) {
		began := time.Now()
		result, err := operation()
		if err == nil {
			return result, nil
		}
		gaveUp = !waits.recordFailure(err, time.Since(began))
		if gaveUp {
			return result, backoff.Permanent(err)
		}
		return result, err
	}
	notify := func(err error, wait time.Duration) {
		if policy.OnRetry != nil {
			policy.OnRetry(err, waits.failures, wait)
		}
	}

	result, err := backoff.Retry(ctx, try, backoff.WithBackOff(waits), backoff.WithMaxElapsedTime(policy.MaxElapsed), backoff.WithNotify(notify))
	if err != nil && !gaveUp && ctx.Err() != nil {
		return result, ctx.Err()
	}
	return result, err
}

// schedule is the state of one call of Value. It implements backoff.BackOff.
type schedule struct {
	backoff.ExponentialBackOff
	policy   Policy
	failures int
	lastErr  error
}

func newSchedule(policy Policy) *schedule {
	multiplier := policy.Multiplier
	if multiplier == 0 {
		multiplier = 2
	}
	// The library spreads waits evenly around a middle value, so the middle is half the jitter below the full wait.
	middle := 1 - policy.Jitter/2
	return &schedule{
		policy: policy,
		ExponentialBackOff: backoff.ExponentialBackOff{
			InitialInterval:     time.Duration(middle * float64(policy.Delay)),
			MaxInterval:         time.Duration(middle * float64(max(policy.Delay, policy.MaxDelay))),
			Multiplier:          multiplier,
			RandomizationFactor: policy.Jitter / 2 / middle,
		},
	}
}

// recordFailure counts a failed try, and reports whether the policy allows another.
func (s *schedule) recordFailure(err error, lasted time.Duration) bool {
	if s.policy.ResetAfter > 0 && lasted > s.policy.ResetAfter {
		s.failures = 0
		s.Reset()
	}
	s.failures++
	s.lastErr = err
	if s.policy.Retryable != nil && !s.policy.Retryable(err) {
		return false
	}
	return s.policy.MaxTries == 0 || s.failures < s.policy.MaxTries
}

// NextBackOff returns the wait before the next try.
func (s *schedule) NextBackOff() time.Duration {
	wait := s.ExponentialBackOff.NextBackOff()
	if s.policy.MinDelay != nil {
		wait = max(wait, s.policy.MinDelay(s.lastErr))
	}
	return wait
}
