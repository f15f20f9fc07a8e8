package starter

import (
	"context"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/workflow"

	"github.com/dispatch/dispatch/internal/core/pull"
	"github.com/dispatch/dispatch/internal/temporal/contract"
)

// PullRequestWorkflow is the type of the workflow that takes a task, or a run's work, to a merged pull request.
const PullRequestWorkflow = contract.PullRequestWorkflow

type (
	// PullRequestInput has either the Request for a new task, or the id of a Run whose work is done.
	PullRequestInput = contract.PullRequestInput
	// PullRequestOptions are a pull request's title, base and terms.
	PullRequestOptions = pull.Options
	// PullRequestTerms are its budget, its limit of rounds, and whether it is merged.
	PullRequestTerms = pull.Terms
	// PullRequest is the workflow's result. Its Status is "merged", "closed", "done" or "stopped".
	PullRequest = pull.PullRequest
)

// StartPullRequest starts a PullRequest workflow under an id of the caller's choice. The handle's result is a PullRequest.
func StartPullRequest(ctx context.Context, c client.Client, workflowID string, input PullRequestInput) (client.WorkflowRun, error) {
	return c.ExecuteWorkflow(ctx, startOptions(workflowID, aboutPullRequest(input)), PullRequestWorkflow, input)
}

// ChildPullRequest starts a PullRequest workflow as a child of the calling one. The future's value is a PullRequest.
// If the parent is cancelled or ends first, the pull request stays open, and is no longer looked after.
func ChildPullRequest(ctx workflow.Context, input PullRequestInput) workflow.ChildWorkflowFuture {
	return workflow.ExecuteChildWorkflow(withChildOptions(ctx, aboutPullRequest(input)), PullRequestWorkflow, input)
}

// aboutPullRequest returns the request whose prompt sums a PullRequest workflow up in the Temporal UI.
func aboutPullRequest(input PullRequestInput) Request {
	if input.Request != nil {
		return *input.Request
	}
	return Request{Prompt: "The work of run " + input.Run}
}
