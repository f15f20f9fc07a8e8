package server

import (
	"context"
	"time"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

const (
	maxListedRuns = 10_000
	// resultWait is how long a request for a result waits for the run to close.
	resultWait = 30 * time.Second
)

// submitRun is where a run enters the system over HTTP.
func (s *server) submitRun(ctx context.Context, in *workspaceWithBody[api.Submission]) (api.Run, error) {
	workspace, err := s.authorizeRunRequest(ctx, &in.InWorkspace, in.Body.Request)
	if err != nil {
		return api.Run{}, err
	}
	accepted, err := s.Intake.Submit(ctx, workspace, in.Body.Request, in.user.caller(in.Body.Caller))
	return api.RunOf(accepted.Log), err
}

func (s *server) sendMessage(ctx context.Context, in *workspaceWithBody[api.Submission]) (automation.Receipt, error) {
	workspace, err := s.authorizeRunRequest(ctx, &in.InWorkspace, in.Body.Request)
	if err != nil {
		return automation.Receipt{}, err
	}
	return s.Intake.Send(ctx, workspace, in.Body.Request, in.user.caller(in.Body.Caller), in.Body.Steer)
}

func (s *server) getRun(ctx context.Context, in *OnRun) (api.Run, error) {
	found, err := s.findRun(ctx, in.user, in.Run)
	return api.RunOf(found.Log), err
}

type resultInput struct {
	OnRun
	Wait bool `query:"wait" doc:"true holds the answer back for up to 30 s, until the attempt has closed."`
}

func (s *server) getResult(ctx context.Context, in *resultInput) (api.Run, error) {
	found, err := s.findRun(ctx, in.user, in.Run)
	if err != nil {
		return api.Run{}, err
	}
	var wait time.Duration
	if in.Wait {
		wait = resultWait
	}
	last, err := s.Runs.Result(ctx, found, wait)
	return api.RunOf(last.Log), err
}

func (s *server) getLineage(ctx context.Context, in *OnRun) ([]api.Run, error) {
	found, err := s.findRun(ctx, in.user, in.Run)
	if err != nil {
		return nil, err
	}
	logs, err := s.Runs.Lineage(ctx, found)
	if err != nil {
		return nil, err
	}
	lineage := make([]api.Run, len(logs))
	for i, log := range logs {
		lineage[i] = api.RunOf(log)
	}
	return lineage, nil
}

func (s *server) getPrompt(ctx context.Context, in *OnRun) (run.Prompt, error) {
	found, err := s.findRun(ctx, in.user, in.Run)
	if err != nil {
		return run.Prompt{}, err
	}
	return s.Runs.Prompt(ctx, found)
}

type listRunsInput struct {
	InScope
	Status string     `query:"status" doc:"A status, an outcome such as failed or check failed, or verified, unverified, denied, landed, retried, retryable or waiting. Several, with commas, select the runs that match any."`
	Family run.Family `query:"family" doc:"An error family."`
	Since  string     `query:"since" doc:"How far back, as in 90m, 12h or 7d."`
	Limit  int        `query:"limit" default:"50" doc:"How many at most, from 1 to 10,000."`
}

func (s *server) listRuns(ctx context.Context, in *listRunsInput) ([]api.Run, error) {
	asked := api.Filter{Scope: in.scope(), Status: in.Status, Family: in.Family}
	if in.Since != "" {
		if err := asked.Since.UnmarshalText([]byte(in.Since)); err != nil {
			return nil, err
		}
	}
	filter, err := s.runFilter(ctx, in.user, asked)
	if err != nil {
		return nil, err
	}
	if in.Limit < 1 || in.Limit > maxListedRuns {
		return nil, run.Invalidf("the limit must be a number from 1 to %d", maxListedRuns)
	}
	filter.Limit = in.Limit
	found, err := s.DB.Runs(ctx, filter)
	if err != nil {
		return nil, err
	}
	listed := make([]api.Run, len(found))
	for i := range found {
		listed[i] = api.RunOf(found[i].Log)
	}
	return listed, nil
}

// runFilter turns the names in a client's filter into ids, and limits it to the runs that the user may see.
func (s *server) runFilter(ctx context.Context, user actor, asked api.Filter) (store.RunFilter, error) {
	words, err := run.ParseStatusFilter(asked.Status)
	if err != nil {
		return store.RunFilter{}, err
	}
	if asked.Family != "" {
		if err := asked.Family.Validate(); err != nil {
			return store.RunFilter{}, err
		}
	}
	scope, err := s.findScope(ctx, user, asked.Scope)
	if err != nil {
		return store.RunFilter{}, err
	}
	filter := store.RunFilter{
		WorkspaceID: scope.Workspace.ID,
		AgentID:     scope.Agent.ID,
		SpaceID:     scope.Space.ID,
		Words:       words,
		Family:      asked.Family,
		VisibleTo:   user.ID,
	}
	if asked.Since != 0 {
		filter.Since = time.Now().Add(-time.Duration(asked.Since))
	}
	return filter, nil
}
