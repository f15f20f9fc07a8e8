package retry

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
)

var errFailed = errors.New("failed")

func TestWaits(t *testing.T) {
	const s = time.Second
	tests := map[string]struct {
		policy Policy
		want   []time.Duration
	}{
		"constant":        {Policy{Delay: s, MaxTries: 4}, []time.Duration{s, s, s}},
		"doubling":        {Policy{Delay: s, MaxDelay: 5 * s, MaxTries: 6}, []time.Duration{s, 2 * s, 4 * s, 5 * s, 5 * s}},
		"multiplier":      {Policy{Delay: s / 4, Multiplier: 4, MaxDelay: 10 * s, MaxTries: 5}, []time.Duration{s / 4, s, 4 * s, 10 * s}},
		"time limit":      {Policy{Delay: 2 * s, MaxElapsed: 5 * s}, []time.Duration{2 * s, 2 * s}},
		"no hidden limit": {Policy{Delay: time.Hour, MaxTries: 3}, []time.Duration{time.Hour, time.Hour}},
		"not retryable":   {Policy{Delay: s, Retryable: func(error) bool { return false }}, nil},
		"minimum delay": {
			Policy{Delay: s, MaxDelay: time.Minute, MaxTries: 4, MinDelay: func(error) time.Duration { return 3 * s }},
			[]time.Duration{3 * s, 3 * s, 4 * s},
		},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var got []time.Duration
				test.policy.OnRetry = func(_ error, _ int, wait time.Duration) { got = append(got, wait) }
				err := test.policy.Do(t.Context(), func() error { return errFailed })
				if err != errFailed { //nolint:errorlint // the error must come back unwrapped
					t.Errorf("got %#v, want the operation's own error", err)
				}
				if diff := cmp.Diff(test.want, got); diff != "" {
					t.Errorf("waits (-want +got):\n%s", diff)
				}
			})
		})
	}
}

func TestJitterOnlyShortensAWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		seen := map[time.Duration]bool{}
		policy := Policy{Delay: time.Second, Jitter: 0.25, MaxTries: 200}
		policy.OnRetry = func(_ error, _ int, wait time.Duration) {
			seen[wait] = true
			if rounded := wait.Round(time.Microsecond); rounded < 750*time.Millisecond || rounded > time.Second {
				t.Errorf("waited %s", wait)
			}
		}
		_ = policy.Do(t.Context(), func() error { return errFailed })
		if len(seen) < 100 {
			t.Errorf("only %d different waits", len(seen))
		}
	})
}

func TestALongTryStartsTheCountAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tries := 0
		_ = Policy{Delay: time.Second, MaxTries: 3, ResetAfter: time.Minute}.Do(t.Context(), func() error {
			tries++
			if tries == 3 {
				time.Sleep(time.Hour)
			}
			return errFailed
		})
		if tries != 5 {
			t.Errorf("made %d tries, want 5", tries)
		}
	})
}

func TestCancellationEndsTheWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancelCause(t.Context())
		time.AfterFunc(time.Second, func() { cancel(errors.New("a cause")) })
		err := Policy{Delay: time.Hour}.Do(ctx, func() error { return errFailed })
		if !errors.Is(err, context.Canceled) {
			t.Errorf("got %v, want context.Canceled", err)
		}
	})
}

func TestValueReturnsTheFirstSuccess(t *testing.T) {
	tries := 0
	got, err := Value(t.Context(), Policy{Delay: time.Microsecond}, func() (int, error) {
		tries++
		if tries < 3 {
			return 0, errFailed
		}
		return tries, nil
	})
	if got != 3 || err != nil {
		t.Errorf("got %d, %v; want 3", got, err)
	}
}
