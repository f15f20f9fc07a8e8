package runs

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
	"github.com/dispatch/dispatch/internal/store"
)

// OpenSpace makes a space, with no message yet. Of the request only the workspace, space, repos, agent, choice, mode and acting user count.
func (s *Service) OpenSpace(ctx context.Context, request run.Request) (space run.Space, err error) {
	request.Prompt = "none"
	if err := request.Validate(); err != nil {
		return space, err
	}
	request.Prompt = ""
	err = s.DB.Write(ctx, func(tx *store.Tx) error {
		user, err := spaceUserOf(ctx, tx.Reader, request, Caller{})
		if err != nil {
			return err
		}
		if space, err = addSpace(ctx, tx, request, user); err != nil {
			return err
		}
		return LockSpace(ctx, tx, space.ID, func(tx SpaceTx) error {
			tx.Space.Mode, tx.Space.Choice = cmp.Or(request.Mode, tx.Space.Mode), request.Choice
			_, err := tx.Addressees(ctx, request)
			space = *tx.Space
			return err
		})
	})
	return space, err
}

// Sources returns the repos that a request asks for, with linked repos in place of their names.
func Sources(workspace team.Workspace, request run.Request) (sources []run.Source, err error) {
	for _, repo := range request.Repos {
		repo.Ref = cmp.Or(repo.Ref, request.Ref)
		if !filepath.IsAbs(repo.Location) && !strings.Contains(repo.Location, ":") {
			i := slices.IndexFunc(workspace.Repos, func(linked team.LinkedRepo) bool { return strings.EqualFold(linked.Name, repo.Location) })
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

// FindOrAddSpace returns the space that a request names. If there is none, it makes it.
func FindOrAddSpace(ctx context.Context, tx *store.Tx, request run.Request, user SpaceUser) (run.Space, error) {
	space, wanted, err := claimSpaceName(ctx, tx, request, user)
	if err != nil {
		return space, err
	}
	if space.ID == wanted.ID || (len(request.Repos) == 0 && request.PullRequest == 0) {
		return space, nil
	}
	return space, checkRepos(space, wanted.Repos)
}

// addSpace makes the space that a request describes, and refuses a name that is taken, in whatever letter case.
func addSpace(ctx context.Context, tx *store.Tx, request run.Request, user SpaceUser) (run.Space, error) {
	space, wanted, err := claimSpaceName(ctx, tx, request, user)
	if err != nil {
		return space, err
	}
	if space.ID != wanted.ID {
		return space, run.Invalidf("there is a space %s already: choose another name", space.Name)
	}
	return space, nil
}

// claimSpaceName stores the space that a request wants, unless its name is taken. It returns the space that then has the name.
func claimSpaceName(ctx context.Context, tx *store.Tx, request run.Request, user SpaceUser) (space, wanted run.Space, err error) {
	workspace, err := FindWorkspace(ctx, tx.Reader, request.Workspace)
	if err != nil {
		return space, wanted, err
	}
	if wanted, err = draftSpace(workspace, request); err != nil {
		return space, wanted, err
	}
	if err := user.setAccess(ctx, tx.Reader, workspace, &wanted); err != nil {
		return space, wanted, err
	}
	if request.Space == "" {
		space, err = addNamedAfter(ctx, tx, wanted, request.Prompt)
		return space, wanted, err
	}
	// An id names a space that exists, and is never a new space's name.
	if uuid.Validate(request.Space) != nil {
		if err := tx.AddSpace(ctx, wanted); err != nil {
			return space, wanted, err
		}
	}
	space, err = FindSpace(ctx, tx.Reader, workspace.ID, request.Space)
	if err != nil || space.ID == wanted.ID {
		return space, wanted, err
	}
	if err := user.mayEnter(space, request.Space); err != nil {
		return run.Space{}, wanted, err
	}
	return space, wanted, nil
}

// draftSpace is the space that a request would make: with the repos that it names, or else all of the workspace's.
func draftSpace(workspace team.Workspace, request run.Request) (space run.Space, err error) {
	if len(request.Repos) == 0 {
		for _, linked := range workspace.Repos {
			request.Repos = append(request.Repos, run.Source{Location: linked.Name})
		}
	}
	space = run.Space{
		ID: uuid.NewString(), WorkspaceID: workspace.ID, Name: request.Space, Mode: run.Chat, AgentID: workspace.DefaultAgentID, UpdatedAt: time.Now().UTC(),
	}
	if space.Repos, err = Sources(workspace, request); err != nil || request.PullRequest == 0 {
		return space, err
	}
	if len(space.Repos) != 1 || request.PullRequest < 0 {
		return space, run.Invalidf("a pull request has a number above 0, and is in one repo: name that one with -C")
	}
	space.Mode, space.Repos[0].Ref = run.Review, run.PullRef(request.PullRequest)
	return space, nil
}

// addNamedAfter stores a space under the first words of its task, and as little of its id as makes that name its own.
func addNamedAfter(ctx context.Context, tx *store.Tx, space run.Space, task string) (run.Space, error) {
	for _, suffix := range []string{space.ID[:4], space.ID[:8], space.ID} {
		space.Name = slug(task) + "-" + suffix
		if err := tx.AddSpace(ctx, space); err != nil {
			return space, err
		}
		if named, err := tx.FindSpace(ctx, space.WorkspaceID, space.Name); err != nil || named.ID == space.ID {
			return named, err
		}
	}
	return space, errors.New("the new space's name is taken: try again")
}

var plainWord = regexp.MustCompile(`^([A-Za-z][a-z]{0,15}|[A-Z]{2,8})[.,:;!?]*$`)

// slug is the first plain words of a text, which need no quotes in a shell. A name is shown in more places than its task,
// and for longer, so it takes no part of a URL, a path, an assignment or anything that looks like a token.
func slug(text string) string {
	var words []string
	for word := range strings.FieldsSeq(run.Headline(text, 200)) {
		if len(words) == 4 || strings.HasPrefix(word, "--") { // an option's value is no part of the task
			break
		}
		if match := plainWord.FindStringSubmatch(word); match != nil {
			words = append(words, strings.ToLower(match[1]))
		}
	}
	return cmp.Or(strings.Join(words, "-"), "space")
}

// checkRepos refuses a request that asks an existing space for other repos, or another start, than it has.
func checkRepos(space run.Space, wanted []run.Source) error {
	if !slices.EqualFunc(wanted, space.Repos, func(a, b run.Source) bool { return a.Location == b.Location }) {
		return run.Invalidf("the space %s holds other repos: leave the repos out to go on there, or choose a new space", space.Name)
	}
	for i, repo := range wanted {
		switch {
		case repo.IncludeChanges:
			return run.Invalidf("the space %s already has its worktrees, so changes cannot be carried into it: choose a new space", space.Name)
		case repo.Ref != "" && repo.Ref != "HEAD" && repo.Ref != space.Repos[i].Ref:
			return run.Invalidf("the space %s did not start at %s: leave the ref out to go on there, or choose a new space", space.Name, repo.Ref)
		}
	}
	return nil
}
