package runs

import (
	"cmp"
	"context"
	"errors"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

// Admit binds a workflow to its run. A request that came straight to Temporal is accepted first,
// under an id that follows from the workflow's, so that one workflow id never makes two runs.
// pipeline is the topmost workflow above this one, if there is any.
func (s *Service) Admit(ctx context.Context, request run.Request, workflowID, pipeline string, execution run.Execution) (run.Run, error) {
	id := cmp.Or(request.RunID, run.DerivedID("workflow", workflowID))
	r, err := s.DB.Run(ctx, run.Readable(id))
	unknown := errors.Is(err, store.ErrNotFound)
	switch {
	case unknown && request.RunID == "":
		r = run.Run{Execution: execution, Log: run.Log{ID: id, WorkflowID: workflowID, WakeReason: run.WakePipelineStep}}
		userID, err := s.Automation.InheritCause(ctx, &r, pipeline)
		if err != nil {
			return r, err
		}
		caller := Caller{Name: cmp.Or(request.ActingUserID, "pipeline"), UserID: userID, Unattended: true}
		err = s.takeIn(ctx, &intake{request: request, caller: caller, only: &r})
		return r, err
	case err != nil && !unknown:
		return r, err
	case r.WorkflowID != workflowID:
		return r, run.Invalidf("runId is set by the server alone: leave it out, or use `dispatch retry` to run something again")
	}
	return s.DB.UpdateRun(ctx, id, func(r *run.Run) { r.Execution = execution })
}

// AwaitChain returns the last attempt of a run's chain once that has closed.
func (s *Service) AwaitChain(ctx context.Context, r run.Run) (last run.Run, err error) {
	err = s.DB.Await(ctx, func() (closed bool, err error) {
		last, err = s.DB.LastAttempt(ctx, r.ChainID)
		return last.Closed(), err
	}, store.QueueTopic(r.SpaceID))
	return last, err
}
