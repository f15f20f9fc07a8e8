package workflows

import (
	"fmt"

	"go.temporal.io/sdk/workflow"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/temporal/contract"
)

// dispatch is the state of one Dispatch workflow.
type dispatch struct {
	run contract.RunInfo
	// phase says in words what the workflow is doing, for the status query. It is not the stored run.Phase.
	phase string
	// hostLost is true once the other hosts have given up on the run's host.
	hostLost bool
	// abandonStep ends the wait for the step under way. See untilHostLost.
	abandonStep workflow.CancelFunc
}

// Dispatch carries out one run of one agent:
//
//	admit → wait for a host → provision → launch → close → finalize
//
// If the run fails in a way that can be recovered, the next attempt is a child workflow of this one.
// The result is the log of the last attempt. A run that failed fails the workflow, with its error
// family as the error's type, and a run that was stopped cancels it.
func Dispatch(ctx workflow.Context, request run.Request) (run.Log, error) {
	// A cancellation stops the agent. It must not cut short the steps that open and close the run's log.
	always := withoutCancel(ctx)

	d := &dispatch{}
	if err := d.admit(always, request); err != nil {
		return run.Log{}, err
	}

	signals := userSignalsOf(ctx)
	signals.forward(always, d.run.RunID)
	startSubagents(always)
	d.watchForHostLoss(always)

	whileHostLives := d.untilHostLost(ctx)
	attemptErr := d.attempt(whileHostLives)
	last, err := d.close(always, endingOf(attemptErr))
	if err != nil {
		return last, err
	}

	if !last.Closed() {
		d.setPhase(ctx, fmt.Sprintf("attempt %d goes on as run %s", last.Attempt, run.ShortID(last.ID)))
		last, err = runChild(ctx, contract.RunInfoOf(last))
		if err != nil {
			return last, err
		}
	}

	if err := signals.awaitForwarded(always); err != nil {
		return last, err
	}
	return last, d.reportOutcome(always, last)
}

// admit binds the workflow to its run in the database, and makes the workflow findable by it.
func (d *dispatch) admit(ctx workflow.Context, request run.Request) error {
	if err := workflow.SetQueryHandler(ctx, contract.QueryStatus, d.status); err != nil {
		return err
	}

	admitted, err := local(ctx, contract.Admit, admissionOf(ctx, request))
	if err != nil {
		return unwrapActivityError(err)
	}
	d.run = admitted
	return d.setSearchAttributes(ctx)
}

// admissionOf adds to a request what the workflow knows of its own start.
func admissionOf(ctx workflow.Context, request run.Request) contract.Admission {
	info := workflow.GetInfo(ctx)
	admission := contract.Admission{Request: request, FirstExecution: info.FirstRunID}
	if info.RootWorkflowExecution != nil {
		admission.Pipeline = info.RootWorkflowExecution.ID
	}
	return admission
}

// attempt gets the run a host and its worktrees, launches the agent, and returns once that has exited.
func (d *dispatch) attempt(ctx workflow.Context) error {
	// The run is closed already if this workflow was reset after its end. Finalize must then come at once, to adopt
	// a later attempt that is still open. If that attempt ended first, Finalize would start one more instead.
	if d.run.Closed {
		return nil
	}

	// A host that cannot reach the run's repos leaves it unprovisioned, and the run is placed again.
	for {
		placement, err := d.awaitHost(ctx)
		if err != nil {
			return err
		}
		if placement.Over {
			return nil
		}

		d.setPhase(ctx, "preparing the worktrees")
		prepared, err := remote(ctx, onHost(placement.Host, "Prepare the worktrees"), contract.Provision, d.ref())
		if err != nil {
			return err
		}
		d.run = prepared
		if d.run.Provisioned {
			break
		}
	}

	d.setPhase(ctx, "the agent is running")
	options := onHost(d.run.Host, "Run the agent")
	options.HeartbeatTimeout = launchHeartbeatTimeout
	_, err := remote(ctx, options, contract.Launch, d.ref())
	return err
}

// close ends the agent, saves its work and stores the run's outcome. cause is why the attempt was given up, if it was.
// It returns the latest attempt of the chain: this run, or a pending one that recovers it.
func (d *dispatch) close(ctx workflow.Context, cause run.Ending) (run.Log, error) {
	d.setPhase(ctx, "closing")
	closure := contract.Closure{RunID: d.run.RunID, Cause: cause, FirstExecution: workflow.GetInfo(ctx).FirstRunID}

	mayHaveAgent := d.run.Provisioned && !d.run.Closed
	if mayHaveAgent && !d.hostLost {
		whileHostLives := d.untilHostLost(ctx)
		options := onHost(d.run.Host, "End the agent and save its work")
		_, err := remote(whileHostLives, options, contract.Close, closure)
		if err != nil && !d.hostLost {
			return run.Log{}, err
		}
	}
	if d.hostLost {
		// The step was abandoned by cancelling it, which would read as a person's stop. The database has the real cause.
		closure.Cause = run.Ending{}
	}

	last, err := local(ctx, contract.Finalize, closure)
	if err != nil {
		return run.Log{}, unwrapActivityError(err)
	}
	return last, nil
}

// watchForHostLoss abandons the step under way when the run's host is declared lost.
// Only that host serves the step's task queue, so the step would otherwise wait for ever.
func (d *dispatch) watchForHostLoss(ctx workflow.Context) {
	workflow.Go(ctx, func(ctx workflow.Context) {
		workflow.GetSignalChannel(ctx, contract.SignalHostLost).Receive(ctx, nil)
		d.hostLost = true
		d.abandonStep()
	})
}

// untilHostLost returns a context that is also cancelled when the run's host is declared lost.
func (d *dispatch) untilHostLost(ctx workflow.Context) workflow.Context {
	ctx, d.abandonStep = workflow.WithCancel(ctx)
	return ctx
}

func (d *dispatch) ref() contract.Ref { return contract.Ref{ID: d.run.RunID} }
