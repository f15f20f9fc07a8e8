package workflows

import (
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/dispatch/dispatch/internal/step"
)

// persistent retries for ever: activities mark what is final, and all else is an outage that will pass.
func persistent() *temporal.RetryPolicy {
	return &temporal.RetryPolicy{InitialInterval: 250 * time.Millisecond, MaximumInterval: time.Second}
}

// local runs a short step that touches only the database.
func local[In any](ctx workflow.Context, name string, in In) workflow.Future {
	ctx = workflow.WithLocalActivityOptions(ctx, workflow.LocalActivityOptions{StartToCloseTimeout: 5 * time.Minute, RetryPolicy: persistent(), Summary: name})
	return workflow.ExecuteLocalActivity(ctx, name, in)
}

// onHost runs a step of any length on one host, or on any if host is empty. Missed heartbeats are how a lost worker shows.
func onHost[In any](ctx workflow.Context, host, name, summary string, in In) workflow.Future {
	const tenYears = 10 * 365 * 24 * time.Hour
	queue := step.TaskQueue
	if host != "" {
		queue = step.HostQueue(host)
	}
	ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		TaskQueue: queue, Summary: summary, StartToCloseTimeout: tenYears, HeartbeatTimeout: 15 * time.Second, RetryPolicy: persistent(),
	})
	return workflow.ExecuteActivity(ctx, name, in)
}
