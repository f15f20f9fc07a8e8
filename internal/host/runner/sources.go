package runner

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
	"github.com/dispatch/dispatch/internal/forge/github"
	"github.com/dispatch/dispatch/internal/gateway/forgeauth"
	"github.com/dispatch/dispatch/internal/gateway/gitgate"
	"github.com/dispatch/dispatch/internal/worktree"
)

// fetching returns a space's sources, and the context in which the worktree manager fetches and sets them up for an actor.
func fetching(ctx context.Context, actor forgeauth.Actor, space run.Space) (context.Context, []run.Source) {
	f := fetcher{actor, space.WorkspaceID, sourcesOf(ctx, space)}
	return worktree.WithScope(context.WithValue(ctx, fetcherKey{}, f), space.WorkspaceID), f.sources
}

// sourcesOf is a space's repos, with a checkout's upstream in its place where a pull request is wanted.
func sourcesOf(ctx context.Context, space run.Space) []run.Source {
	sources := slices.Clone(space.Repos)
	for i, source := range sources {
		if source.IsPull() && worktree.Check(ctx, source) != nil {
			upstream, _ := gitgate.Upstream(ctx, source.Location)
			sources[i].Location = cmp.Or(upstream, source.Location)
		}
	}
	return sources
}

// fetcher is for whom the worktree manager fetches, and what.
type fetcher struct {
	forgeauth.Actor
	workspaceID string
	sources     []run.Source
}

type fetcherKey struct{}

// authorize is the worktree manager's way to a token for a private repo.
func (h *Runner) authorize(ctx context.Context, location string) (url, token string, release func(), err error) {
	f, _ := ctx.Value(fetcherKey{}).(fetcher)
	access, err := h.Forge.Access(ctx, f.Actor, location, github.Read)
	if err == nil && access.Token == "" && !access.Ambient {
		err = h.vouch(ctx, f, location)
	}
	return access.URL, access.Token, access.Release, err
}

// vouch decides whether the server user's own git set-up may fetch a repo for a member. It may if the owner named that
// repo, or if it is public. A submodule can be any other, since whoever can push writes .gitmodules.
func (h *Runner) vouch(ctx context.Context, f fetcher, location string) error {
	workspace, err := h.DB.Workspace(ctx, f.workspaceID)
	named := slices.ContainsFunc(f.sources, func(s run.Source) bool { return s.Location == location }) ||
		slices.ContainsFunc(workspace.Repos, func(linked team.LinkedRepo) bool { return linked.Source.Location == location })
	if err != nil || named || gitgate.IsPublic(ctx, location) {
		return err
	}
	return errors.New("it is not public, so a member's run gets it only if the owner links it to the workspace, or installs the GitHub App on it")
}
