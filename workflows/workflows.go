// Package workflows holds Dispatch's Temporal workflows.
//
// The database is the source of truth. A workflow only puts the steps in order, and supplies the timers,
// retries, cancellation and routing to hosts. So its history holds ids and small results, never an agent's output.
//
// Start with Dispatch in dispatch.go, which carries out one run. Goal, Orchestration and Attempts start runs as their
// children. FollowUp, AfterTicket, Trigger and Webhook react to a time or an event. The activities that they
// call are declared in the package contract, and implemented in the package activities.
//
// Runs outlast upgrades, so this code must be able to replay the histories of earlier releases.
// Read "Changing a workflow safely" in docs/contributing.md before you add, remove or reorder a step.
package workflows

import (
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/workflow"
)

// roundsPerHistory is how many times a long-lived workflow goes round its loop before it continues as new,
// which gives it an empty history.
const roundsPerHistory = 50

// All lists the workflows, for a worker to register. Each function's name is its workflow's type.
func All() []any {
	return []any{Dispatch, Goal, Orchestration, FollowUp, AfterTicket, Trigger, Webhook, Bisect, Attempts, PullRequest}
}

// Interceptors lists the interceptors that a worker or a replayer of these workflows must have.
func Interceptors() []interceptor.WorkerInterceptor {
	return []interceptor.WorkerInterceptor{&signalInterceptor{}}
}

// withoutCancel returns a context that a cancellation of the workflow does not end.
// It is for the steps that must be taken however the workflow ends.
func withoutCancel(ctx workflow.Context) workflow.Context {
	disconnected, _ := workflow.NewDisconnectedContext(ctx)
	return disconnected
}
