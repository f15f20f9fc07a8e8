package intake

import (
	"context"
	"slices"
	"sync"

	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/attempts"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
	"github.com/dispatch/dispatch/internal/store"
)

// SubmitAttempts accepts a person's request for an attempt set.
func (s *Service) SubmitAttempts(ctx context.Context, workspace team.Workspace, request run.Request, caller runs.Caller) (attempts.Ranking, error) {
	if err := s.Host.CheckSandbox(); err != nil {
		return attempts.Ranking{}, err
	}
	return s.takeInAttempts(ctx, workspace, request, caller, func(pinned run.Request) (attempts.Ranking, error) {
		return s.Runs.AcceptAttempts(ctx, pinned, caller)
	})
}

// AdmitAttempts returns the ranking of the set that an Attempts workflow is for. If the request came straight to Temporal,
// it accepts that first. pipeline is the id of the topmost workflow above this one, if there is one. It can be repeated.
func (s *Service) AdmitAttempts(ctx context.Context, request run.Request, workflowID, pipeline string) (attempts.Ranking, error) {
	set, found, err := s.Runs.SetOfWorkflow(ctx, request, workflowID)
	if err != nil {
		return attempts.Ranking{}, err
	}
	if found {
		return runs.RankSet(ctx, s.DB.Reader, run.Owner, set, attempts.Cost)
	}

	workspace, err := runs.FindWorkspace(ctx, s.DB.Reader, request.Workspace)
	if err != nil {
		return attempts.Ranking{}, err
	}
	return s.takeInAttempts(ctx, workspace, request, runs.Caller{}, func(pinned run.Request) (attempts.Ranking, error) {
		return s.Runs.AcceptPipelineAttempts(ctx, pinned, workflowID, pipeline)
	})
}

// takeInAttempts pins a request's repos, has accept store it, and gives each new space the user's uncommitted changes if it is to have them.
func (s *Service) takeInAttempts(ctx context.Context, workspace team.Workspace, request run.Request, caller runs.Caller,
	accept func(run.Request) (attempts.Ranking, error),
) (attempts.Ranking, error) {
	if err := request.ValidateAttempts(); err != nil {
		return attempts.Ranking{}, err
	}
	userID, err := s.Runs.ActingUserOf(ctx, request, caller)
	if err != nil {
		return attempts.Ranking{}, err
	}
	request.Workspace = workspace.ID
	// A fork starts from a checkpoint, which cannot move.
	if request.Fork == nil {
		if request.Repos, err = s.pinAll(ctx, workspace, request, userID); err != nil {
			return attempts.Ranking{}, err
		}
	}
	if request.Issue != 0 {
		if request, err = s.Pulls.Complete(ctx, request, userID); err != nil {
			return attempts.Ranking{}, err
		}
	}
	ranking, err := accept(request)
	if err != nil {
		return attempts.Ranking{}, err
	}

	store.AfterWrites(ctx, func() {
		var captures sync.WaitGroup
		for _, entry := range ranking.Entries {
			captures.Go(func() { s.Spaces.Capture(ctx, entry.Run.SpaceID, userID) })
		}
		captures.Wait()
	})
	return ranking, nil
}

// pinAll returns a request's repos, each pinned. For a single run only the local ones that it names are.
// Attempts may wait long for room on a host, and must still start from one commit, so here URLs, pull requests and linked repos are too.
func (s *Service) pinAll(ctx context.Context, workspace team.Workspace, request run.Request, userID string) ([]run.Source, error) {
	request.Repos = slices.Clone(runs.ReposOrLinked(workspace, request.Repos))
	sources, err := runs.Sources(workspace, request)
	if err != nil {
		return nil, err
	}
	if request.PullRequest > 0 && len(sources) == 1 {
		sources[0].Ref = run.PullRef(request.PullRequest)
	}
	pins, err := s.Spaces.Pins(ctx, workspace.ID, userID, sources)
	if err != nil {
		return nil, err
	}
	for i, pin := range pins {
		request.Repos[i].Pin = pin
	}
	return request.Repos, nil
}
