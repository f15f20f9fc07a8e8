package reconcile

import (
	"context"
	"maps"
	"slices"
	"strconv"

	commonpb "go.temporal.io/api/common/v1"
	enumspb "go.temporal.io/api/enums/v1"
	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/api/serviceerror"
	workflowpb "go.temporal.io/api/workflow/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
)

// fakeWorkflow is all that the fake Temporal knows of a workflow.
type fakeWorkflow struct {
	status       enumspb.WorkflowExecutionStatus
	terminatedBy string
	activities   []*workflowpb.PendingActivityInfo
	// unlisted keeps a running workflow out of the list, as when the visibility store lags.
	unlisted bool
}

// fakeTemporal answers the reconciler's questions from a map, and records them. Its list has two workflows on a page.
type fakeTemporal struct {
	client.Client
	workflows map[string]fakeWorkflow
	// outage, if set, is the answer to every question.
	outage error

	described []string
	pages     int
	retried   []string
}

func (f *fakeTemporal) DescribeWorkflowExecution(_ context.Context, id, _ string) (*description, error) {
	if f.outage != nil {
		return nil, f.outage
	}
	f.described = append(f.described, id)
	workflow, found := f.workflows[id]
	if !found {
		return nil, serviceerror.NewNotFound("no such workflow")
	}
	return &description{WorkflowExecutionInfo: f.info(id), PendingActivities: workflow.activities}, nil
}

func (f *fakeTemporal) info(id string) *workflowpb.WorkflowExecutionInfo {
	return &workflowpb.WorkflowExecutionInfo{Execution: &commonpb.WorkflowExecution{WorkflowId: id}, Status: f.workflows[id].status}
}

func (f *fakeTemporal) ListWorkflow(_ context.Context, request *workflowservice.ListWorkflowExecutionsRequest) (*workflowservice.ListWorkflowExecutionsResponse, error) {
	if f.outage != nil {
		return nil, f.outage
	}
	f.pages++
	var listed []*workflowpb.WorkflowExecutionInfo
	for _, id := range slices.Sorted(maps.Keys(f.workflows)) {
		if workflow := f.workflows[id]; workflow.status == running && !workflow.unlisted {
			listed = append(listed, f.info(id))
		}
	}
	from, _ := strconv.Atoi(string(request.GetNextPageToken())) // The first page has no token.
	to := min(from+2, len(listed))
	page := &workflowservice.ListWorkflowExecutionsResponse{Executions: listed[from:to]}
	if to < len(listed) {
		page.NextPageToken = []byte(strconv.Itoa(to))
	}
	return page, nil
}

func (f *fakeTemporal) CompleteActivityByID(_ context.Context, _, _, _, activityID string, _ any, _ error) error {
	f.retried = append(f.retried, activityID)
	return nil
}

func (f *fakeTemporal) GetWorkflowHistory(_ context.Context, id, _ string, _ bool, _ enumspb.HistoryEventFilterType) client.HistoryEventIterator {
	return terminatedBy(f.workflows[id].terminatedBy)
}

// terminatedBy is the close event of a workflow that the named identity has terminated.
type terminatedBy string

func (terminatedBy) HasNext() bool { return true }

func (identity terminatedBy) Next() (*historypb.HistoryEvent, error) {
	return &historypb.HistoryEvent{Attributes: &historypb.HistoryEvent_WorkflowExecutionTerminatedEventAttributes{
		WorkflowExecutionTerminatedEventAttributes: &historypb.WorkflowExecutionTerminatedEventAttributes{Identity: string(identity)},
	}}, nil
}
