// Package starter lets Go programs dispatch agents through Temporal: from any client, or as a child of their own workflow.
package starter

import (
	"context"
	"errors"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/temporal/contract"
)

// The workflow's type, task queue, signals and query.
const (
	Workflow     = contract.Workflow
	TaskQueue    = contract.TaskQueue
	SignalSteer  = contract.SignalSteer
	SignalPause  = contract.SignalPause
	SignalResume = contract.SignalResume
	QueryStatus  = contract.QueryStatus
)

type (
	// Request asks for one dispatch.
	Request = run.Request
	// Result is the log of the chain's last attempt. Delivered is the one field that says whether it did its job.
	Result = run.Log
	// Status is a dispatch's answer to QueryStatus.
	Status = contract.Status
	// GoalStatus is a goal's answer to QueryStatus: its limits, its spend and its current run.
	GoalStatus = contract.GoalStatus
	// Event is the input of a workflow that a trigger starts.
	Event = automation.DomainEvent

	// Repo is a local path or a git URL, and the ref to start from.
	Repo = run.Source
	// Choice is the adapter, the model, its effort and its fallbacks.
	Choice = run.Choice
	// Adapter is "builtin", "claude" or "acp".
	Adapter = run.Adapter
	// Model is written PROVIDER/NAME, or as a short name such as "sonnet".
	Model = run.Model
	// Effort is how much the model thinks, from "none" to "max".
	Effort = run.Effort
	// Fallback is a model, a cloud or a stored credential that serves while the run's own model cannot.
	Fallback = run.Fallback
	// Mode is "chat", "plan", "review" or "orchestrate".
	Mode = run.Mode
	// Duration is a time.Duration that is written as in "15m".
	Duration = run.Duration
	// GitIdentity is an author and committer.
	GitIdentity = run.GitIdentity

	// Work is what a run left in one repo: its base and head commits.
	Work = run.Work
	// Plan is what a run in plan mode hands over.
	Plan = run.Plan
	// Proposal is what a run in orchestrate mode hands over.
	Proposal = run.Proposal
	// Finding is one remark of a run in review mode.
	Finding = run.Finding
)

// Start dispatches an agent under a workflow id of the caller's choice. The handle's result is a Result.
// Starting the same id again makes no second run: the handle then leads to the result of the first.
func Start(ctx context.Context, c client.Client, workflowID string, request Request) (client.WorkflowRun, error) {
	if err := request.Validate(); err != nil {
		return nil, err
	}
	return c.ExecuteWorkflow(ctx, startOptions(workflowID, request), Workflow, request)
}

func startOptions(workflowID string, request Request) client.StartWorkflowOptions {
	return client.StartWorkflowOptions{
		ID:                       workflowID,
		WorkflowIDConflictPolicy: enumspb.WORKFLOW_ID_CONFLICT_POLICY_USE_EXISTING,
		TaskQueue:                TaskQueue,
		WorkflowTaskTimeout:      contract.TaskTimeout,
		StaticSummary:            contract.Summary(request.Prompt),
	}
}

// Child dispatches an agent as a child of the calling workflow. The future's value is a Result.
// If the parent is cancelled or ends first, the agent is stopped and its work saved.
func Child(ctx workflow.Context, request Request) workflow.ChildWorkflowFuture {
	return workflow.ExecuteChildWorkflow(withChildOptions(ctx, request), Workflow, request)
}

func withChildOptions(ctx workflow.Context, request Request) workflow.Context {
	options := workflow.GetChildWorkflowOptions(ctx)
	options.TaskQueue = TaskQueue
	options.WorkflowTaskTimeout = contract.TaskTimeout
	options.StaticSummary = contract.Summary(request.Prompt)
	options.ParentClosePolicy = enumspb.PARENT_CLOSE_POLICY_REQUEST_CANCEL
	options.WaitForCancellation = true
	return workflow.WithChildOptions(ctx, options)
}

// ResultOf takes the run's log out of the error of a dispatch that failed or was stopped.
// ok is false if the error has none, as when the request was refused and no run was made.
func ResultOf(err error) (result Result, ok bool) {
	if failed, is := errors.AsType[*temporal.ApplicationError](err); is && failed.HasDetails() {
		return decodeResult(failed.Details)
	}
	if stopped, is := errors.AsType[*temporal.CanceledError](err); is && stopped.HasDetails() {
		return decodeResult(stopped.Details)
	}
	return Result{}, false
}

func decodeResult(details func(...any) error) (result Result, ok bool) {
	if err := details(&result); err != nil {
		return Result{}, false
	}
	return result, result.ID != ""
}
