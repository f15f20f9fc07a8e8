// Package background runs the server's periodic tasks, and logs their failures in one way.
package background

import (
	"context"
	"time"
)

// Loop calls Step again and again, one call at a time. A Step that fails is logged through a FailureLog,
// and the loop goes on.
type Loop struct {
	// Name says in the log what the loop does, such as "the host's heartbeat".
	Name string
	// Step does one round of the work. It should return soon after its context ends.
	Step func(ctx context.Context) error

	// FirstDelay is the wait before the first round.
	FirstDelay time.Duration
	// Interval is the wait between the end of one round and the start of the next.
	// If it is zero, only Wake starts another round.
	Interval time.Duration
	// FixedRate counts Interval from the start of a round, so that slow rounds do not lower the rate.
	FixedRate bool
	// RetryInterval, if set, replaces Interval after a round that failed.
	RetryInterval time.Duration
	// Wake, if set, cuts a wait short. It must not be closed while the loop runs.
	Wake <-chan struct{}
}

// Run runs the loop until ctx ends.
func (l Loop) Run(ctx context.Context) {
	failures := FailureLog{Name: l.Name}
	timer := time.NewTimer(l.FirstDelay)
	defer timer.Stop()
	for {
		select {
		case <-timer.C:
		case <-l.Wake:
		case <-ctx.Done():
		}
		if ctx.Err() != nil {
			return
		}

		started := time.Now()
		err := l.Step(ctx)
		failures.Report(ctx, err)

		switch {
		case err != nil && l.RetryInterval > 0:
			timer.Reset(l.RetryInterval)
		case l.Interval == 0:
			timer.Stop()
		case l.FixedRate:
			timer.Reset(l.Interval - time.Since(started))
		default:
			timer.Reset(l.Interval)
		}
	}
}

// Start runs the loop in a new goroutine, until ctx ends or stop is called.
// The stop function waits for a round that is under way.
func (l Loop) Start(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		l.Run(ctx)
	}()
	return func() {
		cancel()
		<-done
	}
}
