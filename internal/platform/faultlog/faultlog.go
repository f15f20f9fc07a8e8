// Package faultlog logs the failures of a task that is tried again and again, without flooding the log.
package faultlog

import (
	"context"
	"log/slog"
	"time"
)

// repeatAfter is how often a task that keeps failing is logged again.
const repeatAfter = time.Minute

// Task is one such task. Only one goroutine at a time may use it.
type Task struct {
	// Name says what the task does, such as "the host's heartbeat".
	Name string

	failures int
	loggedAt time.Time
}

// Report takes the result of one attempt. It logs an error for the first failure and for one in each minute after,
// and notes the success that follows. An attempt that the end of ctx cut short does not count.
func (t *Task) Report(ctx context.Context, err error) {
	if ctx.Err() != nil {
		return
	}
	if err == nil {
		if t.failures > 0 {
			slog.Info(t.Name+" works again", "failures", t.failures)
		}
		t.failures = 0
		return
	}
	t.failures++
	if t.failures == 1 || time.Since(t.loggedAt) >= repeatAfter {
		slog.Error(t.Name+" failed, and will be tried again", "failures", t.failures, "error", err)
		t.loggedAt = time.Now()
	}
}
