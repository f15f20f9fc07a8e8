package reconcile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"

	enumspb "go.temporal.io/api/enums/v1"
	workflowpb "go.temporal.io/api/workflow/v1"

	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/temporal/contract"
)

// sweepRuns checks every open run that this host looks after.
func (c *Reconciler) sweepRuns(ctx context.Context) error {
	open, err := c.config.Runs.DB.OpenRuns(ctx)
	if err != nil {
		return fmt.Errorf("list the open runs: %w", err)
	}
	var failures []error
	for _, r := range open {
		if c.looksAfter(r) {
			failures = append(failures, c.checkRun(ctx, r.ID))
		}
	}
	return errors.Join(failures...)
}

// looksAfter reports whether a run is open and this host may close it. Only the run's own host can end its agent.
// A run that has no host, or whose host is lost, may be closed by any.
func (c *Reconciler) looksAfter(r run.Run) bool {
	if r.Closed() {
		return false
	}
	return !r.WasProvisioned() || r.Host == c.config.Runs.Host || r.HostLost
}

// checkRun has a run closed if its workflow is gone. If that is running, it retries the activities that a crash cut off.
func (c *Reconciler) checkRun(ctx context.Context, runID string) error {
	c.checking.Lock()
	defer c.checking.Unlock()
	checkCtx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()

	r, err := c.config.Runs.DB.Run(checkCtx, runID)
	if err != nil {
		return fmt.Errorf("read the run to check: %w", err)
	}
	if !c.looksAfter(r) {
		return nil
	}

	// The order of these two questions matters. The other way round, the workflow could be started
	// between them, and would then seem neither to exist nor to be expected.
	expected, parent, err := c.startExpected(checkCtx, r)
	if err != nil {
		return err
	}
	workflow, err := c.describe(checkCtx, r.WorkflowID)
	if err != nil {
		return err
	}

	if isRunning(workflow) {
		return c.retryCutOffActivities(checkCtx, workflow)
	}
	if workflow == nil && expected {
		return nil
	}
	// A run whose own workflow never started ends for the reason that its parent did.
	ended := cmp.Or(workflow, parent)
	c.closeInBackground(ctx, r.ID, endingOf(ended))
	return nil
}

// startExpected reports whether the relay, or a parent workflow, has yet to start the run's workflow.
// It also returns that parent, if there is one.
func (c *Reconciler) startExpected(ctx context.Context, r run.Run) (expected bool, parent *description, err error) {
	if r.Execution != (run.Execution{}) {
		return false, nil, nil // The workflow has admitted the run, so it did start.
	}
	if r.Starter != "" {
		// The parent of an attempt set's runs may itself still be in the outbox.
		expected, err = c.config.Runs.DB.InOutbox(ctx, store.OutboxMessage{Kind: store.StartWorkflow, WorkflowID: r.Starter})
		if err != nil {
			return false, nil, fmt.Errorf("look for the start of %s in the outbox: %w", r.Starter, err)
		}
		if expected {
			return true, nil, nil
		}
		parent, err = c.describe(ctx, r.Starter)
		if err != nil {
			return false, nil, err
		}
		return isRunning(parent) && r.StoppedBy == "", parent, nil
	}
	expected, err = c.config.Runs.DB.InOutbox(ctx, store.OutboxMessage{RunID: r.ID, Kind: store.StartRunWorkflow})
	if err != nil {
		return false, nil, fmt.Errorf("look for the start of run %s in the outbox: %w", run.ShortID(r.ID), err)
	}
	return expected, nil, nil
}

// retryCutOffActivities fails this host's activities that a crash may have cut off.
// Temporal then retries them now, rather than after their heartbeat timeout.
func (c *Reconciler) retryCutOffActivities(ctx context.Context, workflow *description) error {
	execution := workflow.GetWorkflowExecutionInfo().GetExecution()
	var failures []error
	for _, activity := range workflow.GetPendingActivities() {
		if !c.wasCutOff(activity) {
			continue
		}
		err := c.config.Temporal.CompleteActivityByID(ctx, c.config.Namespace, execution.GetWorkflowId(), execution.GetRunId(),
			activity.GetActivityId(), nil, errors.New("dispatchd or Temporal restarted"))
		if err != nil {
			failures = append(failures, fmt.Errorf("have an activity of %s retried: %w", execution.GetWorkflowId(), err))
		}
	}
	return errors.Join(failures...)
}

// wasCutOff reports whether Temporal believes this host to be running an activity that it may not be: either an earlier
// server of the host took it, or Temporal has crashed since, and may have lost the task or its result on the way.
func (c *Reconciler) wasCutOff(activity *workflowpb.PendingActivityInfo) bool {
	if activity.GetState() != enumspb.PENDING_ACTIVITY_STATE_STARTED {
		return false
	}
	worker := activity.GetLastWorkerIdentity()
	if !strings.HasPrefix(worker, c.config.Runs.Host+"/") {
		return false
	}
	return worker != c.config.Identity || activity.GetLastStartedTime().AsTime().Before(c.temporalRestartedAt)
}

// endingOf is the cause to record for a run whose workflow has ended as described or, with nil, does not exist.
func endingOf(workflow *description) run.Ending {
	status := workflow.GetWorkflowExecutionInfo().GetStatus()
	switch status {
	case enumspb.WORKFLOW_EXECUTION_STATUS_TERMINATED, enumspb.WORKFLOW_EXECUTION_STATUS_CANCELED:
		return run.Ending{StoppedBy: contract.TemporalUser}
	case enumspb.WORKFLOW_EXECUTION_STATUS_UNSPECIFIED:
		return run.Ending{Failure: run.Failf(run.Unknown, "The run's workflow no longer exists in Temporal.")}
	default:
		return run.Ending{Failure: run.Failf(run.Unknown, "The run's workflow ended (%s) before the run had.", status)}
	}
}

// closeInBackground closes a run, unless that is under way already. Saving its work can take long,
// and waits for its subagents, which this reconciler may have to close meanwhile.
func (c *Reconciler) closeInBackground(ctx context.Context, runID string, cause run.Ending) {
	if _, underWay := c.closing.LoadOrStore(runID, true); underWay {
		return
	}
	c.tasks.Go(func() {
		defer c.closing.Delete(runID)
		err := c.closeRun(ctx, runID, cause)
		if err != nil && ctx.Err() == nil {
			slog.Error("a run whose workflow is gone could not be closed yet", "run", runID, "error", err)
		}
	})
}

// closeRun takes the last two steps of a run's workflow in its place. No recovery follows, since no workflow is left to start one.
func (c *Reconciler) closeRun(ctx context.Context, runID string, cause run.Ending) error {
	// The run is read again, since its workflow may have provisioned it, or closed it, just before it ended.
	r, err := c.config.Runs.DB.Run(ctx, runID)
	if err != nil {
		return fmt.Errorf("read the run: %w", err)
	}
	if !c.looksAfter(r) {
		return nil
	}

	slog.Info("closing a run whose workflow is gone", "run", r.ID)
	if r.WasProvisioned() && !r.HostLost {
		if err := c.config.Runner.Close(ctx, r.ID, cause, c.Suspect); err != nil {
			return fmt.Errorf("end the agent and save its work: %w", err)
		}
	}
	if _, err := c.config.Runs.Finalize(ctx, runs.Closure{RunID: r.ID, Ending: cause}); err != nil {
		return fmt.Errorf("store the outcome: %w", err)
	}
	return nil
}
