// Package workflows holds Dispatch's Temporal workflows. They decide; the database holds the content.
package workflows

import (
	"errors"
	"fmt"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/dispatch/dispatch/internal/run"
	"github.com/dispatch/dispatch/internal/step"
)

type dispatch struct {
	step.Status
	signals signals
}

// Dispatch runs one agent once, and returns the log of its chain's last attempt.
// A failed run fails the workflow with its error family as the type, and a stopped run cancels it.
func Dispatch(ctx workflow.Context, request run.Request) (run.Log, error) {
	d := &dispatch{}
	// A cancellation ends the attempt. It never cuts short the steps that open and close the run's log.
	always, _ := workflow.NewDisconnectedContext(ctx)

	if err := d.admit(always, request); err != nil {
		return run.Log{}, err
	}
	d.signals.serve(always, d.RunID)
	serveSubagents(always)

	last, err := d.close(always, causeOf(d.attempt(ctx)))
	if err == nil && !last.Closed() {
		d.enter(ctx, fmt.Sprintf("attempt %d goes on as run %s", last.Attempt, run.ShortID(last.ID)))
		last, err = runChild(ctx, always, step.CardOf(last))
	}
	if err != nil {
		return last, err
	}
	if err := d.signals.drain(always); err != nil {
		return last, err
	}
	return last, d.report(always, last)
}

func (d *dispatch) admit(ctx workflow.Context, request run.Request) error {
	err := workflow.SetQueryHandler(ctx, step.QueryStatus, func() (step.Status, error) { return d.Status, nil })
	if err != nil {
		return err
	}
	admission := step.Admission{Request: request, FirstExecution: workflow.GetInfo(ctx).FirstRunID}
	if root := workflow.GetInfo(ctx).RootWorkflowExecution; root != nil {
		admission.Pipeline = root.ID
	}
	if err := local(ctx, step.Admit, admission, &d.Card); err != nil {
		return refusal(err)
	}
	return d.publish(ctx)
}

func (d *dispatch) attempt(ctx workflow.Context) error {
	// After a reset, Finalize must look at once: a later attempt that ended meanwhile would be run again, not adopted.
	if d.Closed {
		return nil
	}
	if err := d.awaitClearance(ctx); err != nil {
		return err
	}
	if err := d.provision(ctx); err != nil || !d.Provisioned {
		return err
	}
	d.enter(ctx, "the agent is running")
	return onHost(ctx, d.Host, step.Launch, "Run the agent", d.RunID).Get(ctx, nil)
}

// awaitClearance resolves the run's identities, and waits for its turn, its backoff and its provider's rate limit.
func (d *dispatch) awaitClearance(ctx workflow.Context) error {
	for {
		var hold step.Hold
		err := local(ctx, step.Identities, d.RunID, &hold)
		if err != nil || hold.Reason == "" {
			return err
		}
		d.enter(ctx, "waiting for "+hold.Reason)
		if hold.Wait > 0 {
			err = workflow.NewTimerWithOptions(ctx, hold.Wait, workflow.TimerOptions{Summary: "Wait for " + hold.Reason}).Get(ctx, nil)
		} else {
			err = onHost(ctx, "", step.AwaitTurn, "Wait for the space", d.RunID).Get(ctx, nil)
		}
		if err != nil {
			return err
		}
	}
}

// provision leaves Provisioned unset for a run that was stopped, or closed, before it got this far.
func (d *dispatch) provision(ctx workflow.Context) error {
	d.enter(ctx, "preparing the worktrees")
	for {
		asked := d.Host
		err := onHost(ctx, asked, step.Provision, "Prepare the worktrees", d.RunID).Get(ctx, &d.Card)
		if err != nil || d.Provisioned || d.Host == asked {
			return err
		}
	}
}

// close ends the agent, saves its work and closes the log. It returns the run in which the chain then stands.
func (d *dispatch) close(ctx workflow.Context, cause run.Ending) (last run.Log, err error) {
	d.enter(ctx, "closing")
	closure := step.Closure{RunID: d.RunID, Cause: cause, FirstExecution: workflow.GetInfo(ctx).FirstRunID}
	if d.Provisioned && !d.Closed {
		if err := onHost(ctx, d.Host, step.Close, "End the agent and save its work", closure).Get(ctx, nil); err != nil {
			return last, err
		}
	}
	err = local(ctx, step.Finalize, closure, &last)
	return last, refusal(err)
}

// causeOf says why an attempt was given up, if it was.
func causeOf(err error) run.Ending {
	if err == nil {
		return run.Ending{}
	}
	if temporal.IsCanceledError(err) {
		return run.Ending{StoppedBy: step.TemporalUser}
	}
	failure := run.Failure{Family: run.Unknown, Message: err.Error()}
	if cause, ok := errors.AsType[*temporal.ApplicationError](err); ok {
		if failure.Message = cause.Message(); run.Family(cause.Type()).Validate() == nil {
			failure.Family = run.Family(cause.Type())
			_ = cause.Details(&failure.Code) // there may be none
		}
	}
	return run.Ending{Failure: &failure}
}

// refusal strips the activity's wrapping from an error, so that the caller reads the cause first.
func refusal(err error) error {
	if cause, ok := errors.AsType[*temporal.ApplicationError](err); ok {
		return temporal.NewNonRetryableApplicationError(cause.Message(), cause.Type(), nil)
	}
	return err
}
