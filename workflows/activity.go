package workflows

import (
	"math"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/dispatch/dispatch/internal/temporal/contract"
)

const (
	// noTimeLimit stands in where Temporal demands a timeout and a step may take any time.
	noTimeLimit = 10 * 365 * 24 * time.Hour

	// heartbeatTimeout is how long an activity may be silent before Temporal takes its worker for dead, and retries it.
	heartbeatTimeout = 15 * time.Second

	// launchHeartbeatTimeout is longer, because each heartbeat of each live run is a write in Temporal.
	// Little is lost by that: no other host could take the step over, and a restarted host has it retried at once.
	launchHeartbeatTimeout = time.Minute

	// maxLocalAttempts is enough to ride out a restart of the database.
	maxLocalAttempts = 20
)

// remote runs an ordinary activity, which Temporal hands to a worker of a task queue, and waits for its result.
func remote[In, Out any](ctx workflow.Context, options workflow.ActivityOptions, activity contract.Activity[In, Out], input In) (Out, error) {
	var result Out
	ctx = workflow.WithActivityOptions(ctx, options)
	err := workflow.ExecuteActivity(ctx, activity.Name(), input).Get(ctx, &result)
	return result, err
}

// onAnyHost returns the options of a step that may take any time, and that any host can take.
func onAnyHost(summary string) workflow.ActivityOptions {
	return workflow.ActivityOptions{
		TaskQueue:           contract.TaskQueue,
		Summary:             summary,
		StartToCloseTimeout: noTimeLimit,
		HeartbeatTimeout:    heartbeatTimeout,
		RetryPolicy:         retryForever(),
	}
}

// onHost is onAnyHost for a step that needs the files or the processes of one host. If no host is named, any will do.
func onHost(host, summary string) workflow.ActivityOptions {
	options := onAnyHost(summary)
	if host != "" {
		options.TaskQueue = contract.HostQueue(host)
	}
	return options
}

// retryForever is the usual policy. Activities mark the errors that are final, and any other is an outage that will pass.
func retryForever() *temporal.RetryPolicy {
	return &temporal.RetryPolicy{InitialInterval: 250 * time.Millisecond, MaximumInterval: time.Second}
}

// local runs a short step that touches only the database. As a local activity it needs no round trip to Temporal.
//
// It also waits out an outage of any length. While a local activity is retried, the history grows by some events
// every few seconds, and Temporal terminates a workflow at 51,200. So a step that keeps failing goes on as an
// ordinary activity, whose retries add no events.
func local[In, Out any](ctx workflow.Context, activity contract.Activity[In, Out], input In) (Out, error) {
	result, err := tryLocally(ctx, activity, input)
	if err == nil {
		return result, nil
	}
	if ctx.Err() != nil || isFinal(err) {
		return result, err
	}
	if workflow.GetVersion(ctx, "outage-as-activity", workflow.DefaultVersion, 1) == workflow.DefaultVersion {
		return result, err
	}

	options := workflow.ActivityOptions{
		TaskQueue:           contract.TaskQueue,
		Summary:             "Wait for the database",
		StartToCloseTimeout: 5 * time.Minute,
		RetryPolicy: &temporal.RetryPolicy{
			InitialInterval: time.Second,
			MaximumInterval: 10 * time.Second,
			// Zero means no limit to a real server, but ten attempts to Temporal's test environment.
			MaximumAttempts: math.MaxInt32,
		},
	}
	return remote(ctx, options, activity, input)
}

// tryLocally runs a local activity, with up to maxLocalAttempts attempts.
func tryLocally[In, Out any](ctx workflow.Context, activity contract.Activity[In, Out], input In) (Out, error) {
	retries := retryForever()
	retries.MaximumAttempts = maxLocalAttempts
	ctx = workflow.WithLocalActivityOptions(ctx, workflow.LocalActivityOptions{
		Summary:                activity.Name(),
		StartToCloseTimeout:    time.Minute,
		ScheduleToCloseTimeout: noTimeLimit,
		RetryPolicy:            retries,
	})
	for {
		var result Out
		err := workflow.ExecuteLocalActivity(ctx, activity.Name(), input).Get(ctx, &result)
		// A worker that shuts down cancels its local activities. The workflow itself was not cancelled then, so it tries again.
		workerStopped := temporal.IsCanceledError(err) && ctx.Err() == nil
		if !workerStopped {
			return result, err
		}
	}
}
