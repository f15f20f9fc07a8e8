package starter

import (
	"context"
	"errors"

	"github.com/dispatch/dispatch/internal/core/attempts"
	"github.com/dispatch/dispatch/internal/temporal/contract"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"
)

// AttemptsWorkflow is the type of the workflow that runs one task in several spaces under one budget, and ranks the results.
const AttemptsWorkflow = contract.AttemptsWorkflow

type (
	// Ranking lists the runs of an attempt set from the best to the worst. Even the best may not have delivered.
	Ranking = attempts.Ranking
	// Ranked is one place in a Ranking. Its field Run is a Result.
	Ranked = attempts.Entry
	// AttemptsStatus is an attempt set's answer to QueryStatus.
	AttemptsStatus = contract.AttemptsStatus
)

// StartAttempts is Start for a request with Attempts or Models. The handle's result is a Ranking.
func StartAttempts(ctx context.Context, c client.Client, workflowID string, request Request) (client.WorkflowRun, error) {
	if err := request.ValidateAttempts(); err != nil {
		return nil, err
	}
	return c.ExecuteWorkflow(ctx, startOptions(workflowID, request), AttemptsWorkflow, request)
}

// ChildAttempts is Child for a request with Attempts or Models. The future's value is a Ranking.
func ChildAttempts(ctx workflow.Context, request Request) workflow.ChildWorkflowFuture {
	return workflow.ExecuteChildWorkflow(withChildOptions(ctx, request), AttemptsWorkflow, request)
}

// RankingOf takes the ranking out of the error of an attempt set that was cancelled. ok is false if the error has none.
func RankingOf(err error) (ranking Ranking, ok bool) {
	cancelled, is := errors.AsType[*temporal.CanceledError](err)
	if !is || !cancelled.HasDetails() || cancelled.Details(&ranking) != nil {
		return Ranking{}, false
	}
	return ranking, ranking.Set != nil
}
