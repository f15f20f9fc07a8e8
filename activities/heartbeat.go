package activities

import (
	"context"
	"time"

	"go.temporal.io/sdk/activity"

	"github.com/dispatch/dispatch/internal/host/driver"
)

// heartbeats tells Temporal that a long activity's worker is alive. They say nothing about the agent:
// a silent agent is the business of the driver's watchdog.
type heartbeats struct {
	progress chan driver.Progress
	// stop ends the heartbeats. Call it when the activity returns.
	stop func()
}

// startHeartbeats sends a heartbeat with each report of progress, and otherwise three times within the heartbeat timeout.
// The SDK throttles them before they reach Temporal.
func (a *Activities) startHeartbeats(ctx context.Context, runID string) heartbeats {
	progress := make(chan driver.Progress)
	stopped := make(chan struct{})
	interval := activity.GetInfo(ctx).HeartbeatTimeout / 3
	go func() {
		var latest driver.Progress
		for {
			select {
			case latest = <-progress:
			case <-time.After(interval):
			case <-stopped:
				return
			}
			activity.RecordHeartbeat(ctx, latest)
		}
	}()

	stop := func() {
		close(stopped)
		// The activity of a terminated workflow is cancelled at its next heartbeat, and no step follows that would close the run.
		if ctx.Err() != nil && runID != "" {
			a.Orphaned(runID)
		}
	}
	return heartbeats{progress: progress, stop: stop}
}

// report puts the agent's progress in the next heartbeat, where the Temporal UI shows it.
func (h heartbeats) report(pulse driver.Progress) { h.progress <- pulse }
