// Package workflows holds Dispatch's Temporal workflows. They decide; the database holds the content.
package workflows

import "go.temporal.io/sdk/interceptor"

// roundsPerHistory is how many times a workflow goes round its loop before it continues as new.
const roundsPerHistory = 50

// All lists the workflows, for a worker to register. Each function's name is its workflow's type.
func All() []any {
	return []any{Dispatch, Goal, Orchestration, FollowUp, AfterTicket, Trigger, Webhook}
}

// Interceptors lists those that a worker or a replayer of these workflows must have.
func Interceptors() []interceptor.WorkerInterceptor {
	return []interceptor.WorkerInterceptor{&watchSignals{}}
}
