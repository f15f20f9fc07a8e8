package workflows

import (
	"errors"
	"fmt"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/temporal/contract"
)

type dispatch struct {
	contract.Status
	// hostLost is set once the run's host has been given up, and abandon then ends the wait for the step under way.
	hostLost bool
	abandon  workflow.CancelFunc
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
	signalsOf(ctx).serve(always, d.RunID)
	serveSubagents(always)
	d.watchHost(always)

	last, err := d.close(always, causeOf(d.attempt(d.whileHosted(ctx))))
	if err == nil && !last.Closed() {
		d.enter(ctx, fmt.Sprintf("attempt %d goes on as run %s", last.Attempt, run.ShortID(last.ID)))
		last, err = runChild(ctx, always, contract.RunInfoOf(last))
	}
	if err != nil {
		return last, err
	}
	if err := signalsOf(ctx).drain(always); err != nil {
		return last, err
	}
	return last, d.report(always, last)
}

func (d *dispatch) ref() contract.Ref { return contract.Ref{ID: d.RunID} }

func (d *dispatch) admit(ctx workflow.Context, request run.Request) error {
	err := workflow.SetQueryHandler(ctx, contract.QueryStatus, func() (contract.Status, error) { return d.Status, nil })
	if err != nil {
		return err
	}
	admission := contract.Admission{Request: request, FirstExecution: workflow.GetInfo(ctx).FirstRunID}
	if root := workflow.GetInfo(ctx).RootWorkflowExecution; root != nil {
		admission.Pipeline = root.ID
	}
	if err := local(ctx, contract.Admit, admission, &d.RunInfo); err != nil {
		return refusal(err)
	}
	return d.publish(ctx)
}

func (d *dispatch) attempt(ctx workflow.Context) error {
	// After a reset, Finalize must look at once: a later attempt that ended meanwhile would be run again, not adopted.
	if d.Closed {
		return nil
	}
	// A host that cannot reach the repos leaves the run unprovisioned, and it is placed again.
	for provisioned := false; !provisioned; provisioned = d.Provisioned {
		hold, err := d.awaitClearance(ctx)
		if err != nil || hold.Over {
			return err
		}
		d.enter(ctx, "preparing the worktrees")
		if err := onHost(ctx, hold.Host, contract.Provision, "Prepare the worktrees", d.ref()).Get(ctx, &d.RunInfo); err != nil {
			return err
		}
	}
	d.enter(ctx, "the agent is running")
	return onHost(ctx, d.Host, contract.Launch, "Run the agent", d.ref()).Get(ctx, nil)
}

// awaitClearance resolves the run's identities, and waits for its turn, its backoff, its provider's rate limit and room on a host.
func (d *dispatch) awaitClearance(ctx workflow.Context) (contract.Hold, error) {
	for {
		var hold contract.Hold
		err := local(ctx, contract.Identities, d.ref(), &hold)
		if err != nil || hold.Reason == "" {
			return hold, err
		}
		d.enter(ctx, "waiting for "+hold.Reason)
		if hold.Wait > 0 {
			err = workflow.NewTimerWithOptions(ctx, hold.Wait, workflow.TimerOptions{Summary: "Wait for " + hold.Reason}).Get(ctx, nil)
		} else {
			err = onHost(ctx, "", contract.AwaitTurn, "Wait for the space", d.ref()).Get(ctx, nil)
		}
		if err != nil {
			return hold, err
		}
	}
}

func (d *dispatch) watchHost(ctx workflow.Context) {
	workflow.Go(ctx, func(ctx workflow.Context) {
		workflow.GetSignalChannel(ctx, contract.SignalHostLost).Receive(ctx, nil)
		d.hostLost = true
		d.abandon()
	})
}

// whileHosted returns a context that also ends with the run's host.
func (d *dispatch) whileHosted(ctx workflow.Context) workflow.Context {
	ctx, d.abandon = workflow.WithCancel(ctx)
	return ctx
}

// close ends the agent, saves its work and closes the log. It returns the run in which the chain then stands.
func (d *dispatch) close(ctx workflow.Context, cause run.Ending) (last run.Log, err error) {
	d.enter(ctx, "closing")
	closure := contract.Closure{RunID: d.RunID, Cause: cause, FirstExecution: workflow.GetInfo(ctx).FirstRunID}
	if d.Provisioned && !d.Closed && !d.hostLost {
		if err := onHost(d.whileHosted(ctx), d.Host, contract.Close, "End the agent and save its work", closure).Get(ctx, nil); err != nil && !d.hostLost {
			return last, err
		}
	}
	if d.hostLost { // which is no human's stop: the run's log has the cause
		closure.Cause = run.Ending{}
	}
	err = local(ctx, contract.Finalize, closure, &last)
	return last, refusal(err)
}

// causeOf says why an attempt was given up, if it was.
func causeOf(err error) run.Ending {
	if err == nil {
		return run.Ending{}
	}
	if temporal.IsCanceledError(err) {
		return run.Ending{StoppedBy: contract.TemporalUser}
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
