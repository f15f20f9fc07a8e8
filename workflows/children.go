package workflows

import (
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/temporal/contract"
)

// startChild starts the workflow of a run that the database already holds. A run's workflow id is never used twice.
func startChild(ctx workflow.Context, card contract.RunInfo) workflow.ChildWorkflowFuture {
	ctx = workflow.WithChildOptions(ctx, workflow.ChildWorkflowOptions{
		WorkflowID: run.WorkflowID(card.RunID), TaskQueue: contract.TaskQueue, StaticSummary: card.Summary(), WorkflowTaskTimeout: contract.TaskTimeout,
		WorkflowIDReusePolicy: enumspb.WORKFLOW_ID_REUSE_POLICY_REJECT_DUPLICATE,
		ParentClosePolicy:     enumspb.PARENT_CLOSE_POLICY_REQUEST_CANCEL, WaitForCancellation: true,
	})
	return workflow.ExecuteChildWorkflow(ctx, contract.Workflow, card.Request())
}

// runChild runs a pending run as a child, and returns the last log of its chain. The end of ctx stops it.
func runChild(ctx, always workflow.Context, next contract.RunInfo) (last run.Log, err error) {
	if startChild(ctx, next).Get(ctx, &last) == nil {
		return last, nil
	}
	// The child failed, was terminated, never started, or was already running from before a reset. The database knows how it ends.
	await := func(ctx workflow.Context) error {
		return onHost(ctx, "", contract.AwaitChain, "Read the last attempt", contract.Ref{ID: next.RunID}).Get(ctx, &last)
	}
	if err = await(ctx); !temporal.IsCanceledError(err) {
		return last, err
	}
	if err := local(always, contract.Control, contract.Order{RunID: next.RunID, Signal: contract.OrderStop}, nil); err != nil {
		return last, err
	}
	err = await(always)
	return last, err
}

// serveSubagents starts a child for each subagent that the agent spawns. Their results reach it through the database,
// and Close waits for them, so nothing here does.
func serveSubagents(ctx workflow.Context) {
	spawns := workflow.GetSignalChannel(ctx, contract.SignalSpawn)
	workflow.Go(ctx, func(ctx workflow.Context) {
		for card := (contract.RunInfo{}); spawns.Receive(ctx, &card); card = (contract.RunInfo{}) {
			startChild(ctx, card)
		}
	})
}
