// Package activities holds the steps of the workflows, as thin layers over the internal packages.
// Every step can be repeated, and any error that is not marked final is retried.
package activities

import (
	"context"
	"errors"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"

	"github.com/dispatch/dispatch/internal/control/automations"
	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/host/driver"
	"github.com/dispatch/dispatch/internal/host/runner"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/temporal/contract"
)

// Activities is registered as a whole: each exported method is the activity of that name.
type Activities struct {
	Runs        *runs.Service
	Automations *automations.Service
	Runner      *runner.Runner
	// Orphaned is told of a run whose activity was cancelled, which may mean that its workflow was terminated.
	Orphaned func(runID string)
}

// Admit binds the workflow to its run, which it creates for a request that came straight to Temporal.
func (a *Activities) Admit(ctx context.Context, in contract.Admission) (contract.RunInfo, error) {
	execution := activity.GetInfo(ctx).WorkflowExecution
	r, err := a.Runs.Admit(ctx, in.Request, execution.ID, in.Pipeline, run.Execution{First: in.FirstExecution, Current: execution.RunID})
	return contract.RunInfoOf(r.Log), final(err)
}

// Identities resolves the run's credential, and says what the run must still wait for.
func (a *Activities) Identities(ctx context.Context, in contract.Ref) (contract.Hold, error) {
	hold, err := a.Runs.Clear(ctx, in.ID)
	if hold.Until.IsZero() {
		return contract.Hold{Reason: hold.Reason, Host: hold.Host, Over: hold.Over}, final(err)
	}
	return contract.Hold{Reason: hold.Reason, Wait: max(time.Until(hold.Until), time.Millisecond)}, final(err)
}

// AwaitTurn returns once the run has its space.
func (a *Activities) AwaitTurn(ctx context.Context, in contract.Ref) error {
	defer a.keepAlive(ctx, in.ID, nil)()
	return final(a.Runs.AwaitTurn(ctx, in.ID))
}

// Provision prepares the worktrees.
func (a *Activities) Provision(ctx context.Context, in contract.Ref) (contract.RunInfo, error) {
	defer a.keepAlive(ctx, in.ID, nil)()
	if err := a.Runner.Provision(ctx, in.ID); err != nil {
		return contract.RunInfo{}, final(err)
	}
	r, err := a.Runs.DB.Run(ctx, in.ID)
	return contract.RunInfoOf(r.Log), final(err)
}

// Launch starts the agent, or finds it running, and returns once it has exited. Its heartbeats carry the run's pulse.
func (a *Activities) Launch(ctx context.Context, in contract.Ref) error {
	pulses := make(chan driver.Pulse)
	defer a.keepAlive(ctx, in.ID, pulses)()
	return a.Runner.Launch(ctx, in.ID, func(pulse driver.Pulse) { pulses <- pulse })
}

// Close ends the agent and saves its work.
func (a *Activities) Close(ctx context.Context, in contract.Closure) error {
	defer a.keepAlive(ctx, in.RunID, nil)()
	return final(a.Runner.Close(ctx, in.RunID, in.Cause, a.Orphaned))
}

// Finalize closes the run's log, and returns the run in which its chain now stands.
func (a *Activities) Finalize(ctx context.Context, in contract.Closure) (run.Log, error) {
	execution := run.Execution{First: in.FirstExecution, Current: activity.GetInfo(ctx).WorkflowExecution.RunID}
	last, err := a.Runs.Finalize(ctx, runs.Closure{RunID: in.RunID, Ending: in.Cause, Execution: execution})
	return last.Log, final(err)
}

// AwaitChain returns the log of the chain's last attempt, once that has closed.
func (a *Activities) AwaitChain(ctx context.Context, in contract.Ref) (run.Log, error) {
	a.Orphaned(in.ID)
	defer a.keepAlive(ctx, in.ID, nil)()
	r, err := a.Runs.DB.Run(ctx, in.ID)
	if err == nil {
		r, err = a.Runs.AwaitChain(ctx, r)
	}
	return r.Log, final(err)
}

// Control writes a signal as a row.
func (a *Activities) Control(ctx context.Context, order contract.Order) error {
	r, err := a.Runs.DB.Run(ctx, order.RunID)
	if err != nil {
		return final(err)
	}
	switch order.Signal {
	case contract.SignalSteer:
		_, err = a.Runs.Steer(ctx, r, run.DerivedID(r.ID, "signal", order.Key), order.Text, runs.Caller{Name: contract.TemporalUser, Unattended: true})
	case contract.SignalPause:
		_, err = a.Runs.Pause(ctx, r, contract.TemporalUser)
	case contract.SignalResume:
		_, err = a.Runs.Resume(ctx, r)
	case contract.OrderStop:
		_, err = a.Runs.Stop(ctx, r, contract.TemporalUser)
	}
	return final(err)
}

// keepAlive heartbeats until the returned function is called: with each new pulse, and else three times in each timeout.
// The SDK thins the heartbeats out.
func (a *Activities) keepAlive(ctx context.Context, runID string, pulses <-chan driver.Pulse) (stop func()) {
	done := make(chan struct{})
	go func() {
		interval := activity.GetInfo(ctx).HeartbeatTimeout / 3
		var pulse driver.Pulse
		for {
			select {
			case pulse = <-pulses:
			case <-time.After(interval):
			case <-done:
				return
			}
			activity.RecordHeartbeat(ctx, pulse)
		}
	}()
	return func() {
		close(done)
		if ctx.Err() != nil {
			a.Orphaned(runID)
		}
	}
}

// final marks the errors that no retry can mend.
func final(err error) error {
	if failure, ok := errors.AsType[*run.Failure](err); ok {
		return temporal.NewNonRetryableApplicationError(failure.Message, string(failure.Family), nil, failure.Code)
	}
	if _, invalid := errors.AsType[*run.InvalidError](err); invalid || errors.Is(err, store.ErrNotFound) {
		return temporal.NewNonRetryableApplicationError(err.Error(), contract.InvalidRequest, nil)
	}
	return err
}
