package activities

import (
	"cmp"
	"context"

	"go.temporal.io/sdk/activity"

	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/temporal/contract"
)

// Admit binds the workflow to its run. If the request came straight to Temporal, it creates the run first.
func (a *Activities) Admit(ctx context.Context, admission contract.Admission) (contract.RunInfo, error) {
	workflow := activity.GetInfo(ctx).WorkflowExecution
	execution := run.Execution{First: admission.FirstExecution, Current: workflow.RunID}
	request, err := a.Pulls.Complete(ctx, admission.Request, cmp.Or(admission.Request.ActingUserID, run.Owner))
	if err != nil {
		return contract.RunInfo{}, err
	}
	admitted, err := a.Runs.Admit(ctx, request, workflow.ID, admission.Pipeline, execution)
	if err != nil {
		return contract.RunInfo{}, err
	}
	return contract.RunInfoOf(admitted.Log), nil
}

// ResolveCredential chooses the run's credential. It returns nothing, so that no key can reach a workflow's history.
func (a *Activities) ResolveCredential(ctx context.Context, ref contract.Ref) error {
	return a.Runs.ResolveCredential(ctx, ref.ID)
}

// CheckBudget fails if the run's workspace has spent its monthly ceiling, or its agent a monthly budget that is enforced.
func (a *Activities) CheckBudget(ctx context.Context, ref contract.Ref) error {
	return a.Runs.CheckBudget(ctx, ref.ID)
}

// CheckTurn says whether the run must wait for its space.
func (a *Activities) CheckTurn(ctx context.Context, ref contract.Ref) (contract.Wait, error) {
	return a.Runs.CheckTurn(ctx, ref.ID)
}

// CheckBackoff says whether the run must wait for its retry time, or for its provider's rate limit to reset.
func (a *Activities) CheckBackoff(ctx context.Context, ref contract.Ref) (contract.Wait, error) {
	return a.Runs.CheckBackoff(ctx, ref.ID)
}

// Place gives the run a host, or else a place in the queue for one.
func (a *Activities) Place(ctx context.Context, ref contract.Ref) (contract.Placement, error) {
	return a.Runs.Place(ctx, ref.ID)
}

// Provision prepares the space's worktrees on this host. The result says whether it has: a run that
// was stopped meanwhile, or whose repos this host cannot reach, comes back unprovisioned.
func (a *Activities) Provision(ctx context.Context, ref contract.Ref) (contract.RunInfo, error) {
	heartbeats := a.startHeartbeats(ctx, ref.ID)
	defer heartbeats.stop()

	if err := a.Runner.Provision(ctx, ref.ID); err != nil {
		return contract.RunInfo{}, err
	}
	provisioned, err := a.Runs.DB.Run(ctx, ref.ID)
	if err != nil {
		return contract.RunInfo{}, err
	}
	return contract.RunInfoOf(provisioned.Log), nil
}

// Launch starts the agent, or finds it running, and returns once it has exited. Its heartbeats carry the agent's progress.
// The agent does not depend on the activity: if that is cancelled or its server dies, the agent goes on.
func (a *Activities) Launch(ctx context.Context, ref contract.Ref) error {
	heartbeats := a.startHeartbeats(ctx, ref.ID)
	defer heartbeats.stop()
	return a.Runner.Launch(ctx, ref.ID, heartbeats.report)
}

// Close ends the agent and its subagents if they are still running, and saves the work.
func (a *Activities) Close(ctx context.Context, closure contract.Closure) error {
	heartbeats := a.startHeartbeats(ctx, closure.RunID)
	defer heartbeats.stop()
	return a.Runner.Close(ctx, closure.RunID, closure.Cause, a.Orphaned)
}

// Finalize stores the run's outcome, and returns the latest attempt of its chain.
func (a *Activities) Finalize(ctx context.Context, closure contract.Closure) (run.Log, error) {
	execution := run.Execution{First: closure.FirstExecution, Current: activity.GetInfo(ctx).WorkflowExecution.RunID}
	last, err := a.Runs.Finalize(ctx, runs.Closure{RunID: closure.RunID, Ending: closure.Cause, Execution: execution})
	if err != nil {
		return run.Log{}, err
	}
	return last.Log, nil
}

// Control stores a steer, a pause, a resume or a stop that came through Temporal.
func (a *Activities) Control(ctx context.Context, request contract.ControlRequest) error {
	target, err := a.Runs.DB.Run(ctx, request.RunID)
	if err != nil {
		return err
	}
	switch request.Action {
	case contract.SignalSteer:
		messageID := run.DerivedID(target.ID, "signal", request.Key)
		caller := runs.Caller{Name: contract.TemporalUser, Unattended: true}
		_, err = a.Runs.Steer(ctx, target, messageID, request.Text, caller)
	case contract.SignalPause:
		_, err = a.Runs.Pause(ctx, target, contract.TemporalUser)
	case contract.SignalResume:
		_, err = a.Runs.Resume(ctx, target)
	case contract.ActionStop:
		_, err = a.Runs.Stop(ctx, target, contract.TemporalUser)
	}
	return err
}

// AwaitChain returns the last attempt of a run's chain once that has closed.
func (a *Activities) AwaitChain(ctx context.Context, ref contract.Ref) (run.Log, error) {
	// A parent asks this when its child workflow gave no result. If the child was terminated, only the reconciler can close the run.
	a.Orphaned(ref.ID)
	heartbeats := a.startHeartbeats(ctx, ref.ID)
	defer heartbeats.stop()

	first, err := a.Runs.DB.Run(ctx, ref.ID)
	if err != nil {
		return run.Log{}, err
	}
	last, err := a.Runs.AwaitChain(ctx, first)
	if err != nil {
		return run.Log{}, err
	}
	return last.Log, nil
}
