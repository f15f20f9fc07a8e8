package runs

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

// Admit binds a workflow execution to its run, and returns the run. It is the first step of every run's workflow.
//
// A request that came through the API has been accepted already, and names its run. One that came straight to
// Temporal is accepted here. pipeline is the id of the topmost workflow above this one, if there is one.
func (s *Service) Admit(ctx context.Context, request run.Request, workflowID, pipeline string, execution run.Execution) (run.Run, error) {
	id := request.RunID
	if id == "" {
		// The id follows from the workflow's, so that one workflow id never makes two runs.
		id = run.DerivedID("workflow", workflowID)
	}
	r, err := s.DB.Run(ctx, run.Readable(id))
	found := err == nil
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return r, fmt.Errorf("read the workflow's run: %w", err)
	}

	if !found && request.RunID == "" {
		r = run.Run{Execution: execution, Log: run.Log{ID: id, WorkflowID: workflowID, WakeReason: run.WakePipelineStep}}
		err := s.acceptPipelineStep(ctx, &r, request, pipeline)
		return r, err
	}
	if !found || r.WorkflowID != workflowID {
		return r, run.Invalidf("runId is set by the server alone: leave it out, or use `dispatch retry` to run something again")
	}
	return s.DB.UpdateRun(ctx, id, func(r *run.Run) { r.Execution = execution })
}

// acceptPipelineStep accepts a request that came straight to Temporal, as the run r.
func (s *Service) acceptPipelineStep(ctx context.Context, r *run.Run, request run.Request, pipeline string) error {
	caller, err := s.pipelineCaller(ctx, r, request, pipeline)
	if err != nil {
		return err
	}
	return s.takeIn(ctx, &intake{request: request, caller: caller, single: r})
}

// pipelineCaller returns the caller of a request that came straight to Temporal, and notes in r what has caused it.
func (s *Service) pipelineCaller(ctx context.Context, r *run.Run, request run.Request, pipeline string) (Caller, error) {
	userID, err := s.Automation.InheritCause(ctx, r, pipeline)
	return Caller{Name: cmp.Or(request.ActingUserID, "pipeline"), UserID: userID, Unattended: true, TraceParent: pipelineTrace(ctx)}, err
}

// AwaitChain waits until a run's chain has ended, and returns its last attempt.
func (s *Service) AwaitChain(ctx context.Context, r run.Run) (run.Run, error) {
	var last run.Run
	ended := func() (bool, error) {
		var err error
		last, err = s.DB.LastAttempt(ctx, r.ChainID)
		return last.Closed(), err
	}
	err := s.DB.Await(ctx, ended, store.QueueTopic(r.SpaceID))
	return last, err
}
