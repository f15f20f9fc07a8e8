package server

import (
	"context"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/control/roster"
	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/environment"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
	"github.com/dispatch/dispatch/internal/host/runenv"
)

// trustScope finds the workspace of a request about trust. That is the owner's alone, but unlike their other routes it is open to their console.
func (s *server) trustScope(ctx context.Context, in *InWorkspace) (team.Workspace, error) {
	if !in.user.isOwner() {
		return team.Workspace{}, forbiddenError("only the server's owner decides what a repo may do: ask them to run `dispatch trust`")
	}
	return s.findWorkspace(ctx, in.user, in.Workspace)
}

func (s *server) listTrust(ctx context.Context, in *InWorkspace) ([]environment.Trust, error) {
	workspace, err := s.trustScope(ctx, in)
	if err != nil {
		return nil, err
	}
	return s.DB.TrustedRepos(ctx, workspace.ID)
}

func sourceNamed(workspace team.Workspace, repo, ref string) (run.Source, error) {
	sources, err := runs.Sources(workspace, run.Request{Repos: []run.Source{{Location: repo, Ref: ref}}})
	if err != nil {
		return run.Source{}, err
	}
	return sources[0], nil
}

func (s *server) reviewTrust(ctx context.Context, in *workspaceWithBody[api.TrustQuestion]) (api.TrustReview, error) {
	workspace, err := s.trustScope(ctx, &in.InWorkspace)
	if err != nil {
		return api.TrustReview{}, err
	}
	source, err := sourceNamed(workspace, in.Body.Repo, in.Body.Ref)
	if err != nil {
		return api.TrustReview{}, err
	}
	review, err := s.Spaces.ReviewTrust(ctx, workspace.ID, source)
	if err != nil {
		return api.TrustReview{}, err
	}

	answer := api.TrustReview{Location: review.Location, Wanted: []api.WantedGrant{}}
	for _, grant := range review.Wanted {
		answer.Wanted = append(answer.Wanted, api.WantedGrant{Grant: grant, Text: grant.String(), Accepted: review.Accepted.Has(grant)})
	}
	return answer, nil
}

// acceptTrust accepts exactly the grants that it is sent. So the owner agrees to what they were shown, even if the repo has changed since.
func (s *server) acceptTrust(ctx context.Context, in *workspaceWithBody[environment.Trust]) (environment.Trust, error) {
	workspace, err := s.trustScope(ctx, &in.InWorkspace)
	if err != nil {
		return environment.Trust{}, err
	}
	source, err := sourceNamed(workspace, in.Body.Location, "")
	if err != nil {
		return environment.Trust{}, err
	}
	return roster.Accept(ctx, s.DB, workspace.ID, runenv.Locations(ctx, source.Location), in.Body.Accepted)
}

type revokeTrustInput struct {
	InWorkspace
	Repo string `query:"repo" doc:"A repo's location, or a linked repo's name."`
}

func (s *server) revokeTrust(ctx context.Context, in *revokeTrustInput) (bool, error) {
	workspace, err := s.trustScope(ctx, &in.InWorkspace)
	if err != nil {
		return false, err
	}
	source, err := sourceNamed(workspace, in.Repo, "")
	if err != nil {
		return false, err
	}
	before, err := s.DB.Trusted(ctx, workspace.ID, source.Location)
	if err != nil {
		return false, err
	}
	return len(before.Accepted) > 0, roster.Revoke(ctx, s.DB, workspace.ID, runenv.Locations(ctx, source.Location))
}
