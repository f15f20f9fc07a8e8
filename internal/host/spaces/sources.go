package spaces

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
	"github.com/dispatch/dispatch/internal/forge/github"
	"github.com/dispatch/dispatch/internal/gateway/forgeauth"
	"github.com/dispatch/dispatch/internal/gateway/gitgate"
	"github.com/dispatch/dispatch/internal/worktree"
)

// fetchRequest says for whom the worktree manager is fetching, and which repos were asked for.
// It travels in the context, through the worktree manager and back to authorizeFetch.
type fetchRequest struct {
	actor       forgeauth.Actor
	workspaceID string
	sources     []run.Source
}

type fetchRequestKey struct{}

// prepareFetch returns a space's sources, and the context with which the worktree manager fetches and sets them up for actor.
func prepareFetch(ctx context.Context, actor forgeauth.Actor, space run.Space) (context.Context, []run.Source) {
	request := fetchRequest{actor: actor, workspaceID: space.WorkspaceID, sources: sourcesOf(ctx, space)}
	ctx = context.WithValue(ctx, fetchRequestKey{}, request)
	return worktree.WithScope(ctx, space.WorkspaceID), request.sources
}

// sourcesOf returns a space's repos. Where one asks for a pull request that its local checkout does not have,
// the checkout's upstream is used in its place.
func sourcesOf(ctx context.Context, space run.Space) []run.Source {
	sources := slices.Clone(space.Repos)
	for i, source := range sources {
		if !source.IsPull() || worktree.Check(ctx, source) == nil {
			continue
		}
		// Without an upstream the source stays as it is, and the fetch reports what is wrong with it.
		if upstream, _ := gitgate.Upstream(ctx, source.Location); upstream != "" {
			sources[i].Location = upstream
		}
	}
	return sources
}

// authorizeFetch is called by the worktree manager before it fetches a repo. It returns a token if the actor has one for the repo.
// With no token, git uses the configuration of the server's user.
func (m *Manager) authorizeFetch(ctx context.Context, location string) (url, token string, release func(), err error) {
	request, _ := ctx.Value(fetchRequestKey{}).(fetchRequest)
	access, err := m.forge.Access(ctx, request.actor, location, github.Read)
	if err == nil && access.Token == "" && !access.Ambient {
		err = m.checkMemberMayFetch(ctx, request, location)
	}
	return access.URL, access.Token, access.Release, err
}

// checkMemberMayFetch decides whether the git credentials of the server's user may fetch a repo for a member. They may if the
// repo is one of the space's or is linked to the workspace, since the owner named those, or if it is public.
// The check exists for submodules: whoever can push to a repo can point its .gitmodules at any other.
func (m *Manager) checkMemberMayFetch(ctx context.Context, request fetchRequest, location string) error {
	workspace, err := m.db.Workspace(ctx, request.workspaceID)
	if err != nil {
		return fmt.Errorf("read the workspace's linked repos: %w", err)
	}
	inSpace := slices.ContainsFunc(request.sources, func(source run.Source) bool { return source.Location == location })
	linked := slices.ContainsFunc(workspace.Repos, func(repo team.LinkedRepo) bool { return repo.Source.Location == location })
	if inSpace || linked || gitgate.IsPublic(ctx, location) {
		return nil
	}
	return errors.New("it is not public, so a member's run gets it only if the owner links it to the workspace, or installs the GitHub App on it")
}
