package background

import (
	"context"
	"log/slog"
	"time"
)

// logAgainAfter is how often a task that keeps failing is logged again.
const logAgainAfter = time.Minute

// FailureLog logs the failures of a task that is tried again and again, without flooding the log.
// Only one goroutine at a time may use it.
type FailureLog struct {
	// Name says what the task does, such as "the host's heartbeat".
	Name string

	failures int // since the last success
	loggedAt time.Time
}

// Report takes the result of one attempt. It logs an error for the first failure and then at most once a minute,
// and logs the success that ends a series of failures. An attempt is ignored if ctx has ended, because
// it was probably cut short by a shutdown.
func (l *FailureLog) Report(ctx context.Context, err error) {
	if ctx.Err() != nil {
		return
	}
	if err == nil {
		if l.failures > 0 {
			slog.Info(l.Name+" works again", "failures", l.failures)
		}
		l.failures = 0
		return
	}
	l.failures++
	if l.failures == 1 || time.Since(l.loggedAt) >= logAgainAfter {
		slog.Error(l.Name+" failed, and will be tried again", "failures", l.failures, "error", err)
		l.loggedAt = time.Now()
	}
}
