package reconcile

import (
	"context"
	"errors"
	"fmt"
	"strings"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/temporal/contract"
)

type description = workflowservice.DescribeWorkflowExecutionResponse

// describe returns the workflow's latest execution, so one that was reset counts as running. It returns nil if there is none.
func (c *Reconciler) describe(ctx context.Context, workflowID string) (*description, error) {
	described, err := c.Temporal.DescribeWorkflowExecution(ctx, workflowID, "")
	if _, gone := errors.AsType[*serviceerror.NotFound](err); gone {
		return nil, nil
	}
	return described, err
}

func running(d *description) bool {
	return d.GetWorkflowExecutionInfo().GetStatus() == enumspb.WORKFLOW_EXECUTION_STATUS_RUNNING
}

// historyService is the identity under which Temporal terminates a workflow whose history has grown too large.
const historyService = "history-service"

// lostByTemporal reports whether a workflow that is not running was ended by no person: Temporal does not know it,
// as after a move to another cluster, or has terminated it by itself.
func (c *Reconciler) lostByTemporal(ctx context.Context, d *description) (bool, error) {
	if d == nil {
		return true, nil
	}
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	execution := d.GetWorkflowExecutionInfo().GetExecution()
	events := c.Temporal.GetWorkflowHistory(ctx, execution.GetWorkflowId(), execution.GetRunId(), false, enumspb.HISTORY_EVENT_FILTER_TYPE_CLOSE_EVENT)
	if !events.HasNext() {
		return false, fmt.Errorf("the history of %s does not say how it ended", execution.GetWorkflowId())
	}
	end, err := events.Next()
	if err != nil {
		return false, fmt.Errorf("read how %s ended: %w", execution.GetWorkflowId(), err)
	}
	return end.GetWorkflowExecutionTerminatedEventAttributes().GetIdentity() == historyService, nil
}

// hurry fails this host's activities that a crash may have cut off, so that they are retried now and not after their
// heartbeat timeout: those that an earlier server took, and those whose task or result Temporal may have lost in transit.
func (c *Reconciler) hurry(ctx context.Context, d *description) (err error) {
	execution := d.GetWorkflowExecutionInfo().GetExecution()
	for _, activity := range d.GetPendingActivities() {
		worker := activity.GetLastWorkerIdentity()
		cutOff := worker != c.Identity || activity.GetLastStartedTime().AsTime().Before(c.restart)
		if activity.GetState() == enumspb.PENDING_ACTIVITY_STATE_STARTED && cutOff && strings.HasPrefix(worker, c.Host+"/") {
			err = errors.Join(err, c.Temporal.CompleteActivityByID(ctx, c.Namespace, execution.GetWorkflowId(), execution.GetRunId(),
				activity.GetActivityId(), nil, errors.New("dispatchd or Temporal restarted")))
		}
	}
	return err
}

func causeOf(d *description) run.Ending {
	switch status := d.GetWorkflowExecutionInfo().GetStatus(); status {
	case enumspb.WORKFLOW_EXECUTION_STATUS_TERMINATED, enumspb.WORKFLOW_EXECUTION_STATUS_CANCELED:
		return run.Ending{StoppedBy: contract.TemporalUser}
	case enumspb.WORKFLOW_EXECUTION_STATUS_UNSPECIFIED:
		return run.Ending{Failure: run.Failf(run.Unknown, "The run's workflow no longer exists in Temporal.")}
	default:
		return run.Ending{Failure: run.Failf(run.Unknown, "The run's workflow ended (%s) before the run had.", status)}
	}
}
