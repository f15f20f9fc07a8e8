package runs

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
	"github.com/dispatch/dispatch/internal/store"
)

// OpenSpace makes a space that has no message yet. It uses only these fields of the request: the workspace, the
// space, the repos, the agent, the choice, the mode and the acting user.
func (s *Service) OpenSpace(ctx context.Context, request run.Request) (run.Space, error) {
	// Validate insists on a prompt, which is not needed here.
	request.Prompt = "none"
	if err := request.Validate(); err != nil {
		return run.Space{}, err
	}
	request.Prompt = ""

	var space run.Space
	err := s.DB.Write(ctx, func(tx *store.Tx) error {
		user, err := spaceUserOf(ctx, tx.Reader, request, Caller{})
		if err != nil {
			return err
		}
		added, err := addSpace(ctx, tx, request, user)
		if err != nil {
			return err
		}
		return LockSpace(ctx, tx, added.ID, func(tx SpaceTx) error {
			tx.Space.Mode = cmp.Or(request.Mode, tx.Space.Mode)
			tx.Space.Choice = request.Choice
			// This makes the request's agent, if it names one, the space's default agent.
			if _, err := tx.Addressees(ctx, request); err != nil {
				return err
			}
			space = *tx.Space
			return nil
		})
	})
	return space, err
}

// FindOrAddSpace returns the space that a request names, and makes it if there is none.
// It refuses a request that asks an existing space for other repos than it has.
func FindOrAddSpace(ctx context.Context, tx *store.Tx, request run.Request, user SpaceUser) (run.Space, error) {
	draft, err := draftSpace(ctx, tx.Reader, request, user)
	if err != nil {
		return run.Space{}, err
	}
	space, err := addUnlessNameTaken(ctx, tx, draft, request.Prompt, user)
	if err != nil {
		return space, err
	}
	existed := space.ID != draft.ID
	asksForRepos := len(request.Repos) > 0 || request.PullRequest != 0
	if existed && asksForRepos {
		return space, checkSameRepos(space, draft.Repos)
	}
	return space, nil
}

// addSpace makes the space that a request describes. It refuses a name that is taken, in whatever letter case.
func addSpace(ctx context.Context, tx *store.Tx, request run.Request, user SpaceUser) (run.Space, error) {
	draft, err := draftSpace(ctx, tx.Reader, request, user)
	if err != nil {
		return run.Space{}, err
	}
	space, err := addUnlessNameTaken(ctx, tx, draft, request.Prompt, user)
	if err != nil {
		return space, err
	}
	if space.ID != draft.ID {
		return space, run.Invalidf("there is a space %s already: choose another name", space.Name)
	}
	return space, nil
}

// addUnlessNameTaken stores a drafted space, unless another has its name. It returns the space that then has the
// name, provided that the user may see it. A draft without a name is named after the task.
func addUnlessNameTaken(ctx context.Context, tx *store.Tx, draft run.Space, task string, user SpaceUser) (run.Space, error) {
	if draft.Name == "" {
		return addNamedAfter(ctx, tx, draft, task)
	}
	// An id can only refer to an existing space. It never becomes the name of a new one.
	isID := uuid.Validate(draft.Name) == nil
	if !isID {
		if err := tx.AddSpace(ctx, draft); err != nil {
			return run.Space{}, fmt.Errorf("store the space: %w", err)
		}
	}
	space, err := FindSpace(ctx, tx.Reader, draft.WorkspaceID, draft.Name)
	if err != nil {
		return space, err
	}
	if space.ID != draft.ID {
		if err := user.checkAccess(space, draft.Name); err != nil {
			return run.Space{}, err
		}
	}
	return space, nil
}

// draftSpace returns the space that a request would make, without storing it. It has the repos that the request
// names, or else all of the workspace's.
func draftSpace(ctx context.Context, db store.Reader, request run.Request, user SpaceUser) (run.Space, error) {
	if request.Fork != nil {
		return run.Space{}, run.Invalidf("a fork starts with a run: send it to /v1/runs")
	}
	workspace, err := FindWorkspace(ctx, db, request.Workspace)
	if err != nil {
		return run.Space{}, err
	}
	request.Repos = ReposOrLinked(workspace, request.Repos)
	repos, err := Sources(workspace, request)
	if err != nil {
		return run.Space{}, err
	}

	space := run.Space{
		ID:          uuid.NewString(),
		WorkspaceID: workspace.ID,
		Name:        request.Space,
		Mode:        run.Chat,
		Repos:       repos,
		AgentID:     workspace.DefaultAgentID,
		UpdatedAt:   time.Now().UTC(),
	}
	if request.PullRequest != 0 {
		if len(repos) != 1 || request.PullRequest < 0 {
			return space, run.Invalidf("a pull request has a number above 0, and is in one repo: name that one with -C")
		}
		space.Mode = run.Review
		if space.Repos[0].PullNumber() != request.PullRequest {
			space.Repos[0].Ref = run.PullRef(request.PullRequest)
		}
	}
	err = user.setAccess(ctx, db, workspace, &space)
	return space, err
}

// ReposOrLinked returns the repos that a request names or, if it names none, all those that are linked to the workspace.
func ReposOrLinked(workspace team.Workspace, named []run.Source) []run.Source {
	if len(named) > 0 {
		return named
	}
	var all []run.Source
	for _, linked := range workspace.Repos {
		all = append(all, run.Source{Location: linked.Name})
	}
	return all
}

// Sources returns the repos that a request asks for. The name of a linked repo is replaced by that repo's settings.
func Sources(workspace team.Workspace, request run.Request) ([]run.Source, error) {
	var sources []run.Source
	for _, repo := range request.Repos {
		repo.Ref = cmp.Or(repo.Ref, request.Ref)
		isPathOrURL := filepath.IsAbs(repo.Location) || strings.Contains(repo.Location, ":")
		if !isPathOrURL {
			var err error
			repo, err = resolveLinkedRepo(workspace, repo)
			if err != nil {
				return nil, err
			}
		}
		sources = append(sources, repo)
	}
	return sources, nil
}

// resolveLinkedRepo completes a repo whose Location is the name of a linked repo. The request's own ref and setup command win.
func resolveLinkedRepo(workspace team.Workspace, repo run.Source) (run.Source, error) {
	for _, linked := range workspace.Repos {
		if !strings.EqualFold(linked.Name, repo.Location) {
			continue
		}
		repo.Name = linked.Name
		repo.Location = linked.Source.Location
		repo.Ref = cmp.Or(repo.Ref, linked.Source.Ref)
		repo.Setup = cmp.Or(repo.Setup, linked.Source.Setup)
		repo.Carry = slices.Concat(linked.Source.Carry, repo.Carry)
		return repo, nil
	}
	return repo, run.Invalidf("%q is no folder, git URL or linked repo of the workspace %s: give an absolute path, or link it in the team file", repo.Location, workspace.Name)
}

// checkSameRepos refuses a request that asks an existing space for other repos, or another starting point, than it has.
func checkSameRepos(space run.Space, wanted []run.Source) error {
	sameLocation := func(a, b run.Source) bool { return a.Location == b.Location }
	if !slices.EqualFunc(wanted, space.Repos, sameLocation) {
		return run.Invalidf("the space %s holds other repos: leave the repos out to go on there, or choose a new space", space.Name)
	}
	for i, repo := range wanted {
		if repo.IncludeChanges {
			return run.Invalidf("the space %s already has its worktrees, so changes cannot be carried into it: choose a new space", space.Name)
		}
		namesRef := repo.Ref != "" && repo.Ref != "HEAD"
		if namesRef && repo.Ref != space.Repos[i].Ref {
			return run.Invalidf("the space %s did not start at %s: leave the ref out to go on there, or choose a new space", space.Name, repo.Ref)
		}
	}
	return nil
}
