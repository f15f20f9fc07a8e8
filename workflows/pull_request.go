package workflows

import (
	"errors"
	"fmt"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/dispatch/dispatch/internal/core/pull"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/temporal/contract"
)

// hostPatience is how long a push waits for the host that has the work, before the workflow asks again which host that is.
const hostPatience = time.Minute

// PullRequest looks after one pull request until it is merged or closed:
//
//	inspect → wake the agent | publish its work | merge | wait → inspect …
//
// Each round of the agent is a child Dispatch. What to do is always worked out from the forge and the database as they
// are now, so a signal that is lost or repeated changes nothing but the moment. Cancelling the workflow leaves the pull request open.
func PullRequest(ctx workflow.Context, input contract.PullRequestInput) (pull.PullRequest, error) {
	always := withoutCancel(ctx)
	ref := contract.Ref{ID: input.ID}
	if ref.ID == "" {
		// The other steps turn a forge's failure into a wait. This one is retried, which must not be every second.
		options := onAnyHost("Take the request in")
		options.RetryPolicy.MaximumInterval = time.Minute
		var err error
		if ref, err = remote(always, options, contract.AdmitPullRequest, input); err != nil {
			return pull.PullRequest{}, unwrapActivityError(err)
		}
	}

	look := workflow.GetSignalChannel(ctx, contract.SignalLook)
	for turn := 1; ctx.Err() == nil; turn++ {
		// The next step reads everything anew, so it answers all the signals that have arrived.
		discardSignals(look)
		step, err := advancePullRequest(ctx, ref)
		if ctx.Err() != nil {
			break
		}
		if err != nil {
			return pull.PullRequest{}, unwrapActivityError(err)
		}
		showPullRequest(ctx, step.State)
		if step.Action == contract.End {
			return step.State, nil
		}
		if step.Start != nil {
			startChild(always, *step.Start)
		}
		if step.Wait > 0 {
			// This fails only when the workflow is cancelled, which the loop's condition sees.
			_, _ = workflow.AwaitWithTimeout(ctx, step.Wait, func() bool { return look.Len() > 0 })
		}
		// Continuing as new would cancel a round that is under way.
		if turn >= roundsPerHistory && step.Action != contract.AwaitRound && ctx.Err() == nil {
			return step.State, workflow.NewContinueAsNewError(ctx, contract.PullRequestWorkflow, contract.PullRequestInput{ID: ref.ID})
		}
	}
	if _, err := local(always, contract.StopPullRequest, ref); err != nil {
		return pull.PullRequest{}, err
	}
	return pull.PullRequest{}, ctx.Err()
}

// advancePullRequest inspects the pull request, and publishes or merges if that is due. It returns what to wait for next.
func advancePullRequest(ctx workflow.Context, ref contract.Ref) (contract.PullRequestStep, error) {
	step, err := remote(ctx, onAnyHost("Read the forge"), contract.InspectPullRequest, ref)
	if err != nil {
		return step, err
	}
	switch step.Action {
	case contract.Publish:
		options := onHost(step.Host, "Push the work, and answer")
		options.ScheduleToStartTimeout = hostPatience
		published, err := remote(ctx, options, contract.PublishPullRequest, ref)
		if timeout, ok := errors.AsType[*temporal.TimeoutError](err); ok && timeout.TimeoutType() == enumspb.TIMEOUT_TYPE_SCHEDULE_TO_START {
			return step, nil
		}
		return published, err
	case contract.Merge:
		request := contract.MergeRequest{Ref: ref, Commit: step.Commit}
		return remote(ctx, onAnyHost(fmt.Sprintf("Merge %.10s", step.Commit)), contract.MergePullRequest, request)
	}
	return step, nil
}

// showPullRequest puts a pull request's state on the workflow's page in the Temporal UI.
func showPullRequest(ctx workflow.Context, state pull.PullRequest) {
	workflow.SetCurrentDetails(ctx, fmt.Sprintf("**%s:** %s\n\n**Pull request:** %s\n\n**Rounds:** %d of %d\n\n**Spent:** %s of %s",
		state.Status, contract.Summary(state.Reason), contract.Summary(state.URL), state.Rounds, state.MaxRounds,
		run.Dollars(state.SpentMicros), run.Dollars(state.Ceiling().AllowanceMicros)))
}
