package reconcile

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
)

const (
	// listPageSize is the largest page that Temporal serves by default.
	listPageSize = 1000
	// listTimeout bounds the listing of all pages.
	listTimeout = time.Minute
	// historyService is the identity under which Temporal terminates a workflow whose history has grown too large.
	historyService = "history-service"
)

// description is what Temporal says of one workflow. It is nil for a workflow that Temporal does not know.
type description = workflowservice.DescribeWorkflowExecutionResponse

// describe asks about a workflow's latest execution, so a workflow that was reset counts as running.
func (c *Reconciler) describe(ctx context.Context, workflowID string) (*description, error) {
	workflow, err := c.config.Temporal.DescribeWorkflowExecution(ctx, workflowID, "")
	if _, unknown := errors.AsType[*serviceerror.NotFound](err); unknown {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("describe the workflow %s: %w", workflowID, err)
	}
	return workflow, nil
}

func isRunning(workflow *description) bool {
	return workflow.GetWorkflowExecutionInfo().GetStatus() == enumspb.WORKFLOW_EXECUTION_STATUS_RUNNING
}

// listRunning returns the ids of the workflows of the given types that Temporal's visibility store has as running.
func (c *Reconciler) listRunning(ctx context.Context, workflowTypes ...string) (map[string]bool, error) {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()

	request := &workflowservice.ListWorkflowExecutionsRequest{
		PageSize: listPageSize,
		Query:    fmt.Sprintf("ExecutionStatus = 'Running' AND WorkflowType IN ('%s')", strings.Join(workflowTypes, "', '")),
	}
	running := map[string]bool{}
	for {
		page, err := c.config.Temporal.ListWorkflow(ctx, request)
		if err != nil {
			return nil, fmt.Errorf("list the running workflows: %w", err)
		}
		for _, workflow := range page.GetExecutions() {
			running[workflow.GetExecution().GetWorkflowId()] = true
		}
		request.NextPageToken = page.GetNextPageToken()
		if len(request.NextPageToken) == 0 {
			return running, nil
		}
	}
}

// lostByTemporal reports whether a workflow that is not running was ended by no person. Either Temporal does not
// know it, as after a move to another cluster, or Temporal itself has terminated it.
func (c *Reconciler) lostByTemporal(ctx context.Context, ended *description) (bool, error) {
	if ended == nil {
		return true, nil
	}
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()

	execution := ended.GetWorkflowExecutionInfo().GetExecution()
	events := c.config.Temporal.GetWorkflowHistory(ctx, execution.GetWorkflowId(), execution.GetRunId(), false, enumspb.HISTORY_EVENT_FILTER_TYPE_CLOSE_EVENT)
	if !events.HasNext() {
		return false, fmt.Errorf("the history of %s does not say how it ended", execution.GetWorkflowId())
	}
	last, err := events.Next()
	if err != nil {
		return false, fmt.Errorf("read how %s ended: %w", execution.GetWorkflowId(), err)
	}
	return last.GetWorkflowExecutionTerminatedEventAttributes().GetIdentity() == historyService, nil
}
