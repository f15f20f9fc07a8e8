package workflows

import (
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/temporal/contract"
)

// startChild starts the Dispatch workflow of a run that the database already holds.
// The workflow's id follows from the run's and can be used only once, so no run is started twice.
func startChild(ctx workflow.Context, child contract.RunInfo) workflow.ChildWorkflowFuture {
	ctx = workflow.WithChildOptions(ctx, workflow.ChildWorkflowOptions{
		WorkflowID:            run.WorkflowID(child.RunID),
		WorkflowIDReusePolicy: enumspb.WORKFLOW_ID_REUSE_POLICY_REJECT_DUPLICATE,
		TaskQueue:             contract.TaskQueue,
		WorkflowTaskTimeout:   contract.TaskTimeout,
		StaticSummary:         child.Summary(),
		// A child is cancelled rather than terminated, so that it saves its work and closes its log.
		ParentClosePolicy:   enumspb.PARENT_CLOSE_POLICY_REQUEST_CANCEL,
		WaitForCancellation: true,
	})
	return workflow.ExecuteChildWorkflow(ctx, contract.Workflow, child.Request())
}

// runChild carries out a pending run as a child workflow, and returns the log of its chain's last attempt,
// whatever the outcome. If ctx is cancelled, it stops the run, and still waits for that log.
func runChild(ctx workflow.Context, child contract.RunInfo) (run.Log, error) {
	var last run.Log
	if err := startChild(ctx, child).Get(ctx, &last); err == nil {
		return last, nil
	}

	// The child failed, was terminated, never started, or is still running from before a reset of this workflow.
	// In every case the database knows how its chain ends.
	last, err := awaitChain(ctx, child)
	if !temporal.IsCanceledError(err) {
		return last, err
	}

	// This workflow was cancelled, and that does not reach a child from before a reset.
	always := withoutCancel(ctx)
	stop := contract.ControlRequest{RunID: child.RunID, Action: contract.ActionStop}
	if _, err := local(always, contract.Control, stop); err != nil {
		return run.Log{}, err
	}
	return awaitChain(always, child)
}

func awaitChain(ctx workflow.Context, child contract.RunInfo) (run.Log, error) {
	return remote(ctx, onAnyHost("Read the last attempt"), contract.AwaitChain, contract.Ref{ID: child.RunID})
}

// startSubagents starts a child workflow for each subagent that the agent spawns, for as long as the workflow lives.
// It does not wait for them: their results reach the agent through the database, and Close waits for their end.
func startSubagents(ctx workflow.Context) {
	spawns := workflow.GetSignalChannel(ctx, contract.SignalSpawn)
	workflow.Go(ctx, func(ctx workflow.Context) {
		for {
			var subagent contract.RunInfo
			spawns.Receive(ctx, &subagent)
			startChild(ctx, subagent)
		}
	})
}
