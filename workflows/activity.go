package workflows

import (
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/dispatch/dispatch/internal/step"
)

// tenYears stands for no time limit, which Temporal does not offer.
const tenYears = 10 * 365 * 24 * time.Hour

// persistent retries for ever: activities mark what is final, and all else is an outage that will pass.
func persistent() *temporal.RetryPolicy {
	return &temporal.RetryPolicy{InitialInterval: 250 * time.Millisecond, MaximumInterval: time.Second}
}

// local runs a short step that touches only the database, and waits out an outage of any length. out may be nil.
func local[In any](ctx workflow.Context, name string, in In, out any) error {
	ctx = workflow.WithLocalActivityOptions(ctx, workflow.LocalActivityOptions{
		StartToCloseTimeout: 5 * time.Minute, ScheduleToCloseTimeout: tenYears, RetryPolicy: persistent(), Summary: name,
	})
	for {
		// A worker that stops cancels its local activities. That is no reason to give up a run.
		if err := workflow.ExecuteLocalActivity(ctx, name, in).Get(ctx, out); !temporal.IsCanceledError(err) || ctx.Err() != nil {
			return err
		}
	}
}

// onHost runs a step of any length on one host, or on any if host is empty. Missed heartbeats are how a lost worker shows.
func onHost[In any](ctx workflow.Context, host, name, summary string, in In) workflow.Future {
	queue := step.TaskQueue
	if host != "" {
		queue = step.HostQueue(host)
	}
	silence := 15 * time.Second
	if name == step.Launch {
		// Each heartbeat is a write in Temporal, for every live run. No other host could take this step over,
		// and its own has it retried as soon as it is back.
		silence = time.Minute
	}
	ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		TaskQueue: queue, Summary: summary, StartToCloseTimeout: tenYears, HeartbeatTimeout: silence, RetryPolicy: persistent(),
	})
	return workflow.ExecuteActivity(ctx, name, in)
}
