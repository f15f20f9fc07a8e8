// Package backoff is the harness's one retry schedule.
package backoff

import (
	"context"
	"math/rand/v2"
	"time"
)

// Tries is how often one request is made before its failure stands.
const Tries = 5

// Delay is the wait after a failed try, counted from 1. It doubles each time,
// less up to a quarter, so that agents which failed together do not return together.
func Delay(first time.Duration, try int) time.Duration {
	full := first << (try - 1)
	return full - rand.N(full/4+1)
}

// Sleep waits, unless ctx ends first.
func Sleep(ctx context.Context, wait time.Duration) error {
	select {
	case <-time.After(wait):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
