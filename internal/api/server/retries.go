package server

import (
	"net/http"
	"time"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/core/run"
)

func (s *server) retryFailed(r *http.Request, in api.BulkRetry) ([]run.Replay, error) {
	runs, err := s.runsToRetry(r, in)
	if err != nil {
		return nil, err
	}
	return s.Runs.RetryFailed(r.Context(), runs, max(0, time.Duration(in.Pace)), in.DryRun, caller(r, in.Caller))
}

// runsToRetry reads the runs that a bulk retry names or, if it has no list, those that its filter selects.
func (s *server) runsToRetry(r *http.Request, in api.BulkRetry) ([]run.Run, error) {
	filter, err := s.resolve(r, in.Filter)
	if err != nil {
		return nil, err
	}
	if in.Runs == nil {
		return s.Runs.FailedRuns(r.Context(), filter)
	}
	if in.Filter != (api.Filter{Scope: api.Scope{Workspace: in.Workspace}}) {
		return nil, run.Invalidf("name the runs to retry or give filters, not both")
	}
	return s.Runs.NamedRuns(r.Context(), s.view(r.Context()), filter.WorkspaceID, in.Runs)
}
