package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/dispatch/dispatch/internal/run"
	"github.com/dispatch/dispatch/internal/store"
)

// OpenSpace makes a space, with no message yet. Of the request only the workspace, space, repos, agent, choice and mode count.
func (s *Service) OpenSpace(ctx context.Context, request run.Request) (space run.Space, err error) {
	request.Prompt = "none"
	if err := request.Validate(); err != nil {
		return space, err
	}
	err = s.DB.Write(ctx, func(tx *store.Tx) error {
		if space, err = findOrAddSpace(ctx, tx, request); err != nil {
			return err
		}
		return lock(ctx, tx, space.ID, func(tx locked) error {
			if tx.space.Turns > 0 {
				return run.Invalidf("there is a space %s already: choose another name", space.Name)
			}
			tx.space.Mode, tx.space.Choice = cmp.Or(request.Mode, tx.space.Mode), request.Choice
			_, err := tx.addressees(ctx, request)
			space = *tx.space
			return err
		})
	})
	return space, err
}

// Sources returns the repos that a request asks for, with linked repos in place of their names.
func Sources(workspace run.Workspace, request run.Request) (sources []run.Source, err error) {
	for _, repo := range request.Repos {
		repo.Ref = cmp.Or(repo.Ref, request.Ref)
		if !filepath.IsAbs(repo.Location) && !strings.Contains(repo.Location, ":") {
			i := slices.IndexFunc(workspace.Repos, func(linked run.LinkedRepo) bool { return strings.EqualFold(linked.Name, repo.Location) })
			if i < 0 {
				return nil, run.Invalidf("%q is no folder, git URL or linked repo of the workspace %s: give an absolute path, or link it in the team file", repo.Location, workspace.Name)
			}
			linked := workspace.Repos[i]
			repo.Name, repo.Location, repo.Ref = linked.Name, linked.Source.Location, cmp.Or(repo.Ref, linked.Source.Ref)
			repo.Carry, repo.Setup = slices.Concat(linked.Source.Carry, repo.Carry), cmp.Or(repo.Setup, linked.Source.Setup)
		}
		sources = append(sources, repo)
	}
	return sources, nil
}

// findOrAddSpace gives a new space the repos that the request names, or else all of the workspace's.
func findOrAddSpace(ctx context.Context, tx *store.Tx, request run.Request) (run.Space, error) {
	workspace, err := FindWorkspace(ctx, tx.Reader, request.Workspace)
	if err != nil {
		return run.Space{}, err
	}
	chosen := len(request.Repos) > 0
	if !chosen {
		for _, linked := range workspace.Repos {
			request.Repos = append(request.Repos, run.Source{Location: linked.Name})
		}
	}
	id := uuid.NewString()
	wanted := run.Space{
		ID: id, WorkspaceID: workspace.ID, Name: cmp.Or(request.Space, run.ShortID(id)), Mode: run.Chat,
		AgentID: workspace.DefaultAgentID, UpdatedAt: time.Now().UTC(),
	}
	if wanted.Repos, err = Sources(workspace, request); err != nil {
		return wanted, err
	}
	if request.PullRequest != 0 {
		if len(wanted.Repos) != 1 || request.PullRequest < 0 {
			return wanted, run.Invalidf("a pull request has a number above 0, and is in one repo: name that one with -C")
		}
		chosen, wanted.Mode, wanted.Repos[0].Ref = true, run.Review, run.PullRef(request.PullRequest)
	}
	// An id names a space that exists, and is never a new space's name.
	if uuid.Validate(request.Space) != nil {
		if err := tx.AddSpace(ctx, wanted); err != nil {
			return wanted, err
		}
	}
	space, err := FindSpace(ctx, tx.Reader, workspace.ID, wanted.Name)
	switch sameRepo := func(a, b run.Source) bool { return a.Location == b.Location }; {
	case err != nil || space.ID == id:
		return space, err
	case request.Space == "":
		return space, errors.New("the new space's name is taken: try again")
	case !chosen:
		return space, nil
	case !slices.EqualFunc(wanted.Repos, space.Repos, sameRepo):
		return space, run.Invalidf("the space %s holds other repos: leave the repos out to go on there, or choose a new space", space.Name)
	case slices.ContainsFunc(wanted.Repos, func(repo run.Source) bool { return repo.IncludeChanges }):
		return space, run.Invalidf("the space %s already has its worktrees, so changes cannot be carried into it: choose a new space", space.Name)
	}
	for i, repo := range wanted.Repos {
		if repo.Ref != "" && repo.Ref != "HEAD" && repo.Ref != space.Repos[i].Ref {
			return space, run.Invalidf("the space %s did not start at %s: leave the ref out to go on there, or choose a new space", space.Name, repo.Ref)
		}
	}
	return space, nil
}
