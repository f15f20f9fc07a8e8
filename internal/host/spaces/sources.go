package spaces

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/dispatch/dispatch/internal/control/history"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
	"github.com/dispatch/dispatch/internal/forge/github"
	"github.com/dispatch/dispatch/internal/gateway/forgeauth"
	"github.com/dispatch/dispatch/internal/gateway/gitgate"
	"github.com/dispatch/dispatch/internal/host/runenv"
	"github.com/dispatch/dispatch/internal/worktree"
)

// fetcher says for whom repos are being fetched, and which ones were asked for.
type fetcher struct {
	actor       forgeauth.Actor
	workspaceID string
	sources     []run.Source
}

// treesFor returns a space's sources, and a worktree manager that fetches and sets them up on behalf of actor.
func (m *Manager) treesFor(ctx context.Context, actor forgeauth.Actor, space run.Space) (*worktree.Manager, []run.Source) {
	sources := sourcesOf(ctx, space)
	actor.WorkspaceID = space.WorkspaceID
	authorize := m.authorizer(fetcher{actor: actor, workspaceID: space.WorkspaceID, sources: sources})
	trees := m.trees.For(space.WorkspaceID, authorize)
	if origin := space.Origin; origin != nil {
		trees = trees.StartFrom(func(ctx context.Context) ([]run.CheckpointContent, error) {
			return history.ChainAt(ctx, m.db.Reader, origin.ForkPoint)
		})
	}
	return trees, sources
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

// authorizer returns the function that the worktree manager calls before it fetches a repo. That gives it a token if the
// actor has one for the repo. With no token, git uses the configuration of the server's user.
func (m *Manager) authorizer(f fetcher) worktree.AuthorizeFunc {
	return func(ctx context.Context, location string) (url, token string, release func(), err error) {
		access, err := m.forge.Access(ctx, f.actor, location, github.Read)
		if err != nil {
			return "", "", nil, err
		}
		if access.Token == "" && !access.Ambient {
			if err := m.checkMemberMayFetch(ctx, f, location); err != nil {
				return "", "", nil, err
			}
		}
		return access.URL, access.Token, access.Release, nil
	}
}

// checkMemberMayFetch decides whether the git credentials of the server's user may fetch a repo for a member. They may if the
// repo is one of the space's or is linked to the workspace, since the owner named those, or if it is public.
// The check exists for submodules: whoever can push to a repo can point its .gitmodules at any other.
func (m *Manager) checkMemberMayFetch(ctx context.Context, f fetcher, location string) error {
	workspace, err := m.db.Workspace(ctx, f.workspaceID)
	if err != nil {
		return fmt.Errorf("read the workspace's linked repos: %w", err)
	}
	inSpace := slices.ContainsFunc(f.sources, func(source run.Source) bool { return source.Location == location })
	if inSpace || isLinked(workspace, location) || gitgate.IsPublic(ctx, location) {
		return nil
	}
	return errors.New("it is not public, so a member's run gets it only if the owner links it to the workspace, or installs the GitHub App on it")
}

func isLinked(workspace team.Workspace, location string) bool {
	return slices.ContainsFunc(workspace.Repos, func(repo team.LinkedRepo) bool { return repo.Source.Location == location })
}

// ReviewTrust reads what a source's settings ask for that needs the owner's consent.
func (m *Manager) ReviewTrust(ctx context.Context, workspaceID string, source run.Source) (runenv.Review, error) {
	trees, _ := m.treesFor(ctx, forgeauth.Actor{UserID: run.Owner}, run.Space{WorkspaceID: workspaceID, Repos: []run.Source{source}})
	return m.environments.Review(ctx, trees, workspaceID, source)
}
