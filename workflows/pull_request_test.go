package workflows

import (
	"testing"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/dispatch/dispatch/internal/core/pull"
	"github.com/dispatch/dispatch/internal/temporal/contract"
)

func TestPullRequestLooksAtASignalAndOtherwiseWaits(t *testing.T) {
	e := newEnvironment(t)
	start := e.Now()
	steps := []contract.PullRequestStep{
		{Action: contract.Publish},
		{Action: contract.AwaitChange, Wait: 6 * time.Hour},
		{Action: contract.Merge, Commit: "approved"},
		{Action: contract.End, State: pull.PullRequest{Status: pull.Merged}},
	}
	var looks []time.Duration
	var merged []string
	stub(e, contract.InspectPullRequest, func(contract.Ref) (contract.PullRequestStep, error) {
		looks = append(looks, e.Now().Sub(start).Round(time.Minute))
		return steps[len(looks)-1], nil
	})
	stub(e, contract.PublishPullRequest, func(contract.Ref) (contract.PullRequestStep, error) {
		return contract.PullRequestStep{Action: contract.AwaitChange, Wait: time.Hour}, nil
	})
	stub(e, contract.MergePullRequest, func(request contract.MergeRequest) (contract.PullRequestStep, error) {
		merged = append(merged, request.Commit)
		return contract.PullRequestStep{Action: contract.AwaitChange}, nil
	})
	e.RegisterDelayedCallback(func() { e.SignalWorkflow(contract.SignalLook, nil) }, 2*time.Hour)
	e.ExecuteWorkflow(PullRequest, contract.PullRequestInput{ID: "pull"})

	expect(t, "the status", pull.Merged, resultOf[pull.PullRequest](e).Status)
	expect(t, "the looks", []time.Duration{0, time.Hour, 2 * time.Hour, 2 * time.Hour}, looks)
	expect(t, "the merges", []string{"approved"}, merged)
}

func TestPullRequestContinuesAsNewOnlyBetweenRounds(t *testing.T) {
	e := newEnvironment(t)
	looks := 0
	stub(e, contract.InspectPullRequest, func(contract.Ref) (contract.PullRequestStep, error) {
		if looks++; looks < roundsPerHistory+10 {
			return contract.PullRequestStep{Action: contract.AwaitRound, Wait: time.Minute}, nil
		}
		return contract.PullRequestStep{Action: contract.AwaitChange, Wait: time.Minute}, nil
	})
	e.ExecuteWorkflow(PullRequest, contract.PullRequestInput{ID: "pull"})
	if !workflow.IsContinueAsNewError(e.GetWorkflowError()) || looks != roundsPerHistory+10 {
		t.Errorf("it ended with %v after %d looks", e.GetWorkflowError(), looks)
	}
}

func TestCancellingAPullRequestStopsIt(t *testing.T) {
	e := newEnvironment(t)
	stopped := ""
	stub(e, contract.InspectPullRequest, func(contract.Ref) (contract.PullRequestStep, error) {
		return contract.PullRequestStep{Action: contract.AwaitChange, Wait: time.Hour}, nil
	})
	stub(e, contract.StopPullRequest, func(ref contract.Ref) (contract.None, error) {
		stopped = ref.ID
		return contract.None{}, nil
	})
	e.RegisterDelayedCallback(e.CancelWorkflow, time.Minute)
	e.ExecuteWorkflow(PullRequest, contract.PullRequestInput{ID: "pull"})
	if !temporal.IsCanceledError(e.GetWorkflowError()) || stopped != "pull" {
		t.Errorf("it ended with %v, and stopped %q", e.GetWorkflowError(), stopped)
	}
}
