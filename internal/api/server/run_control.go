package server

import (
	"context"
	"time"

	"github.com/google/uuid"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/run"
)

func (s *server) stopRun(ctx context.Context, in *runWithBody[api.Message]) (api.Run, error) {
	found, err := s.findRun(ctx, in.user, in.Run)
	if err != nil {
		return api.Run{}, err
	}
	s.Spaces.ReleaseReserve() // stopping a run must work on a full disk
	stopped, err := s.Runs.Stop(ctx, found, in.user.Name)
	return api.RunOf(stopped.Log), err
}

func (s *server) pauseRun(ctx context.Context, in *runWithBody[api.Message]) (api.Run, error) {
	found, err := s.findRun(ctx, in.user, in.Run)
	if err != nil {
		return api.Run{}, err
	}
	paused, err := s.Runs.Pause(ctx, found, in.user.Name)
	return api.RunOf(paused.Log), err
}

func (s *server) resumeRun(ctx context.Context, in *runWithBody[api.Message]) (api.Run, error) {
	found, err := s.findRun(ctx, in.user, in.Run)
	if err != nil {
		return api.Run{}, err
	}
	resumed, err := s.Runs.Resume(ctx, found)
	return api.RunOf(resumed.Log), err
}

// steerRun responds with the run that gets the message, which is a new one if the steered run has ended.
func (s *server) steerRun(ctx context.Context, in *runWithBody[api.Message]) (api.Run, error) {
	found, err := s.findRun(ctx, in.user, in.Run)
	if err != nil {
		return api.Run{}, err
	}
	clientID := in.Body.ID
	if clientID == "" {
		clientID = uuid.NewString()
	}
	messageID := run.DerivedID(found.ChainID, "steer", clientID)
	receiver, err := s.Runs.Steer(ctx, found, messageID, in.Body.Text, in.user.caller(in.Body.Caller), in.Body.Attachments...)
	return api.RunOf(receiver.Log), err
}

func (s *server) retryRun(ctx context.Context, in *runWithBody[api.Message]) (api.Run, error) {
	found, err := s.findRun(ctx, in.user, in.Run)
	if err != nil {
		return api.Run{}, err
	}
	retry, err := s.Runs.Retry(ctx, found, runs.RetryOptions{Model: in.Body.Model, Limits: in.Body.RetryLimits}, in.user.caller(in.Body.Caller))
	return api.RunOf(retry.Log), err
}

// approvePlan responds with the run that carries the plan out.
func (s *server) approvePlan(ctx context.Context, in *runWithBody[api.Message]) (api.Run, error) {
	found, err := s.findRun(ctx, in.user, in.Run)
	if err != nil {
		return api.Run{}, err
	}
	started, err := s.Runs.ApprovePlan(ctx, found, in.Body.Text, in.user.caller(in.Body.Caller))
	return api.RunOf(started.Log), err
}

func (s *server) discardPlan(ctx context.Context, in *OnRun) (api.Run, error) {
	found, err := s.findRun(ctx, in.user, in.Run)
	if err != nil {
		return api.Run{}, err
	}
	discarded, err := s.Runs.DiscardPlan(ctx, found, in.user.Name)
	return api.RunOf(discarded.Log), err
}

func (s *server) retryFailedRuns(ctx context.Context, in *workspaceWithBody[api.BulkRetry]) ([]run.Replay, error) {
	selected, err := s.findRunsToRetry(ctx, &in.InWorkspace, in.Body)
	if err != nil {
		return nil, err
	}
	pace := max(0, time.Duration(in.Body.Pace))
	return s.Runs.RetryFailed(ctx, selected, runs.BulkOptions{Pace: pace, DryRun: in.Body.DryRun, Limits: in.Body.RetryLimits}, in.user.caller(in.Body.Caller))
}

// findRunsToRetry finds the runs that a bulk retry names or, if it has no list, the failed runs that its filter selects.
func (s *server) findRunsToRetry(ctx context.Context, in *InWorkspace, retry api.BulkRetry) ([]run.Run, error) {
	retry.Scope = in.orQuery(retry.Scope)
	filter, err := s.runFilter(ctx, in.user, retry.Filter)
	if err != nil {
		return nil, err
	}
	if retry.Runs == nil {
		return s.Runs.FailedRuns(ctx, filter)
	}
	onlyWorkspace := api.Filter{Scope: api.Scope{Workspace: retry.Workspace}}
	if retry.Filter != onlyWorkspace {
		return nil, run.Invalidf("name the runs to retry or give filters, not both")
	}
	return s.Runs.NamedRuns(ctx, s.view(in.user), filter.WorkspaceID, retry.Runs)
}
