package runs

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
)

// maxListedSpaces is the most that ListSpaces returns.
const maxListedSpaces = 1000

// Result returns the last attempt of a run's chain. It first waits, for at most the given time, until that has closed.
func (s *Service) Result(ctx context.Context, r run.Run, wait time.Duration) (run.Run, error) {
	if wait > 0 {
		waiting, cancel := context.WithTimeout(ctx, wait)
		defer cancel()
		last, err := s.AwaitChain(waiting, r)
		if err == nil {
			return last, nil
		}
	}
	return s.DB.LastAttempt(ctx, r.ChainID)
}

// Prompt returns the prompt that a run's agent was started with.
func (s *Service) Prompt(ctx context.Context, r run.Run) (run.Prompt, error) {
	if r.StartedAt.IsZero() {
		return run.Prompt{}, run.Invalidf("run %s has not launched an agent, so it was given no prompt", run.ShortID(r.ID))
	}
	if r.EventsExpired {
		return run.Prompt{}, run.Invalidf("the prompt of run %s has expired: the server's --keep-events says after how long", run.ShortID(r.ID))
	}
	return s.DB.Prompt(ctx, r.ID)
}

// WorkHolder finds the run whose worktrees or saved work contain the work of r. The attempts of a chain and their subagents all
// share one set of worktrees, so this is the chain's last attempt that is using them or has saved them.
func (s *Service) WorkHolder(ctx context.Context, r run.Run) (run.Run, error) {
	id := run.ShortID(r.ID)
	space, err := s.DB.Space(ctx, r.SpaceID)
	if err != nil {
		return run.Run{}, fmt.Errorf("read the space of run %s: %w", id, err)
	}
	if space.Purged {
		return run.Run{}, run.Invalidf("the saved work of run %s was deleted, with that of its space %s: only a backup from before can have it", id, space.Name)
	}
	if r.Subagent() {
		r, err = s.DB.Run(ctx, r.Terms.Ancestors[0])
		if err != nil {
			return run.Run{}, fmt.Errorf("read the parent of run %s: %w", id, err)
		}
	}
	chain, err := s.DB.Chain(ctx, r.ChainID)
	if err != nil {
		return run.Run{}, fmt.Errorf("read the attempts of run %s: %w", id, err)
	}
	for _, attempt := range slices.Backward(chain) {
		saved := len(attempt.Repos) > 0 || len(attempt.Edits) > 0 || attempt.SaveError != ""
		working := attempt.Host != "" && !attempt.Closed()
		if saved || working {
			return attempt, nil
		}
	}
	if !chain[len(chain)-1].Closed() {
		return run.Run{}, run.Invalidf("run %s has no worktree yet: `dispatch show %[1]s` says what it waits for", id)
	}
	return run.Run{}, run.Invalidf("run %s has no saved work: it had no repo, or ended before it got a worktree", id)
}

// WorkAtEdit is WorkHolder with the repos as they were after one of the edits that people made later.
// Edits count from 1, and 0 is the work as the run left it.
func (s *Service) WorkAtEdit(ctx context.Context, r run.Run, edit int) (run.Run, error) {
	holder, err := s.WorkHolder(ctx, r)
	if err != nil {
		return run.Run{}, err
	}
	if edit < 0 || edit > len(holder.Edits) {
		return run.Run{}, run.Invalidf("run %s has no edit \"%d\": `dispatch show %[1]s` lists those that it has", run.ShortID(holder.ID), edit)
	}
	return holder.Edited(edit), nil
}

// ListSpaces lists the spaces of a workspace that a user may see. If repo is set, it lists only those with that repo,
// which is a location or the name of a linked repo.
func (s *Service) ListSpaces(ctx context.Context, workspace team.Workspace, userID, repo string) ([]run.Space, error) {
	sources, err := Sources(workspace, run.Request{Repos: []run.Source{{Location: repo}}})
	if err == nil {
		repo = sources[0].Location
	}
	return s.DB.Spaces(ctx, workspace.ID, userID, repo, maxListedSpaces)
}

// FindDeletedSpace finds a deleted space that a user may see, by its name or id, in order to purge its saved work.
// Names can be reused, so it prefers the one space that has not been purged yet, and refuses if there are several.
func (s *Service) FindDeletedSpace(ctx context.Context, workspaceID, userID, name string) (space run.Space, found bool, err error) {
	spaces, err := s.DB.DeletedSpaces(ctx, workspaceID, name)
	if err != nil {
		return run.Space{}, false, fmt.Errorf("list the deleted spaces: %w", err)
	}
	spaces = slices.DeleteFunc(spaces, func(candidate run.Space) bool { return !candidate.VisibleTo(userID) })
	if len(spaces) == 0 {
		return run.Space{}, false, nil
	}
	space = spaces[0] // if all have been purged, purging this one again does no harm
	var unpurged []string
	for _, candidate := range spaces {
		if !candidate.Purged {
			space = candidate
			unpurged = append(unpurged, candidate.ID)
		}
	}
	if len(unpurged) > 1 {
		return run.Space{}, false, run.Invalidf("%d deleted spaces were named %s: name one by its id. They are, the last used first: %s",
			len(unpurged), name, strings.Join(unpurged, ", "))
	}
	return space, true, nil
}
