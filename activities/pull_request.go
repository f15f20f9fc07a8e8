package activities

import (
	"context"

	"go.temporal.io/sdk/activity"

	"github.com/dispatch/dispatch/internal/temporal/contract"
)

// AdmitPullRequest stores the pull request that a pipeline asks for.
func (a *Activities) AdmitPullRequest(ctx context.Context, input contract.PullRequestInput) (contract.Ref, error) {
	defer a.startHeartbeats(ctx, "").stop()
	admitted, err := a.Pulls.Admit(ctx, workflowID(ctx), input)
	return contract.Ref{ID: admitted.ID}, err
}

// InspectPullRequest reads the forge, and decides what follows.
func (a *Activities) InspectPullRequest(ctx context.Context, ref contract.Ref) (contract.PullRequestStep, error) {
	defer a.startHeartbeats(ctx, "").stop()
	return a.Pulls.Inspect(ctx, ref.ID, workflowID(ctx))
}

// PublishPullRequest brings a round's work and answers to the forge.
func (a *Activities) PublishPullRequest(ctx context.Context, ref contract.Ref) (contract.PullRequestStep, error) {
	defer a.startHeartbeats(ctx, "").stop()
	return a.Pulls.Publish(ctx, ref.ID, workflowID(ctx))
}

// MergePullRequest merges one commit.
func (a *Activities) MergePullRequest(ctx context.Context, request contract.MergeRequest) (contract.PullRequestStep, error) {
	defer a.startHeartbeats(ctx, "").stop()
	return a.Pulls.Merge(ctx, request.ID, workflowID(ctx), request.Commit)
}

// StopPullRequest lets go of the pull request of a workflow that was cancelled.
func (a *Activities) StopPullRequest(ctx context.Context, ref contract.Ref) error {
	return a.Pulls.Records.Abandon(ctx, ref.ID, workflowID(ctx))
}

func workflowID(ctx context.Context) string { return activity.GetInfo(ctx).WorkflowExecution.ID }
