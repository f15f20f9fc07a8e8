package workflows

import (
	"errors"
	"math"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/dispatch/dispatch/internal/temporal/contract"
)

// tenYears stands for no time limit, which Temporal does not offer.
const tenYears = 10 * 365 * 24 * time.Hour

// persistent retries for ever: activities mark what is final, and all else is an outage that will pass.
func persistent() *temporal.RetryPolicy {
	return &temporal.RetryPolicy{InitialInterval: 250 * time.Millisecond, MaximumInterval: time.Second}
}

// maxLocalAttempts rides out a restart of the database.
const maxLocalAttempts = 20

// local runs a short step that touches only the database, and waits out an outage of any length. out may be nil.
//
// While a local activity is retried, the history grows by some events every few seconds, and Temporal terminates
// a workflow at 51,200. So a step that keeps failing goes on as an ordinary activity, whose retries add none.
func local[In any](ctx workflow.Context, name string, in In, out any) error {
	err := tryLocally(ctx, name, in, out)
	if err == nil || ctx.Err() != nil || isFinal(err) {
		return err
	}
	if workflow.GetVersion(ctx, "outage-as-activity", workflow.DefaultVersion, 1) == workflow.DefaultVersion {
		return err
	}
	ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		TaskQueue: contract.TaskQueue, Summary: "Wait for the database", StartToCloseTimeout: 5 * time.Minute,
		// No limit on attempts would be the same to Temporal, but means ten to its test environment.
		RetryPolicy: &temporal.RetryPolicy{InitialInterval: time.Second, MaximumInterval: 10 * time.Second, MaximumAttempts: math.MaxInt32},
	})
	return workflow.ExecuteActivity(ctx, name, in).Get(ctx, out)
}

func tryLocally[In any](ctx workflow.Context, name string, in In, out any) error {
	retries := persistent()
	retries.MaximumAttempts = maxLocalAttempts
	ctx = workflow.WithLocalActivityOptions(ctx, workflow.LocalActivityOptions{
		StartToCloseTimeout: time.Minute, ScheduleToCloseTimeout: tenYears, RetryPolicy: retries, Summary: name,
	})
	for {
		// A worker that stops cancels its local activities. That is no reason to give up a run.
		if err := workflow.ExecuteLocalActivity(ctx, name, in).Get(ctx, out); !temporal.IsCanceledError(err) || ctx.Err() != nil {
			return err
		}
	}
}

// isFinal reports whether an activity has marked its error as one that no retry can mend.
func isFinal(err error) bool {
	cause, ok := errors.AsType[*temporal.ApplicationError](err)
	return ok && cause.NonRetryable()
}

// onHost runs a step of any length on one host, or on any if host is empty. Missed heartbeats are how a lost worker shows.
func onHost[In any](ctx workflow.Context, host, name, summary string, in In) workflow.Future {
	queue := contract.TaskQueue
	if host != "" {
		queue = contract.HostQueue(host)
	}
	silence := 15 * time.Second
	if name == contract.Launch {
		// Each heartbeat is a write in Temporal, for every live run. No other host could take this step over,
		// and its own has it retried as soon as it is back.
		silence = time.Minute
	}
	ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		TaskQueue: queue, Summary: summary, StartToCloseTimeout: tenYears, HeartbeatTimeout: silence, RetryPolicy: persistent(),
	})
	return workflow.ExecuteActivity(ctx, name, in)
}
