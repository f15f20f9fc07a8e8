// Package intake takes in the requests that name repos: runs, messages, spaces, tickets and team files.
//
// The packages under control store such a request, but they cannot look at a repo. So this package does the part that needs this
// machine. Before the request is stored, it checks each repo and pins the commit to start from. Afterwards, it captures the
// user's uncommitted changes. Both happen before the user gets a response, so that what they do next in their checkout
// cannot affect the run.
package intake

import (
	"context"

	"github.com/google/uuid"

	"github.com/dispatch/dispatch/internal/control/automations"
	"github.com/dispatch/dispatch/internal/control/roster"
	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
	"github.com/dispatch/dispatch/internal/core/teamfile"
	"github.com/dispatch/dispatch/internal/host/local"
	"github.com/dispatch/dispatch/internal/host/pulls"
	"github.com/dispatch/dispatch/internal/host/spaces"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/worktree"
)

// Service takes in requests on one host. Its callers have already checked that the user may make them.
type Service struct {
	DB          *store.Store
	Host        *local.Host
	Runs        *runs.Service
	Automations *automations.Service
	Pulls       *pulls.Service
	Spaces      *spaces.Manager
}

// Submit accepts a request for one run.
func (s *Service) Submit(ctx context.Context, workspace team.Workspace, request run.Request, caller runs.Caller) (run.Run, error) {
	request, err := s.prepareWithForge(ctx, workspace, request, caller.UserID)
	if err != nil {
		return run.Run{}, err
	}
	accepted, err := s.Runs.Accept(ctx, request, caller)
	if err != nil {
		return run.Run{}, err
	}
	s.captureChanges(ctx, accepted.SpaceID, caller.UserID)
	return accepted, nil
}

// Send accepts a message to a space. Depending on its text, that starts runs or a goal, steers a live run, or is a command.
func (s *Service) Send(ctx context.Context, workspace team.Workspace, request run.Request, caller runs.Caller, steer bool) (automation.Receipt, error) {
	request, err := s.prepareWithForge(ctx, workspace, request, caller.UserID)
	if err != nil {
		return automation.Receipt{}, err
	}
	receipt, err := s.Runs.Send(ctx, request, caller, steer)
	if err != nil {
		return automation.Receipt{}, err
	}
	s.captureChanges(ctx, receipt.SpaceID, caller.UserID)
	return receipt, nil
}

// OpenSpace opens a space without starting a run in it.
func (s *Service) OpenSpace(ctx context.Context, workspace team.Workspace, request run.Request, userID string) (run.Space, error) {
	request, err := s.prepareWithForge(ctx, workspace, request, userID)
	if err != nil {
		return run.Space{}, err
	}
	if request.ActingUserID == "" {
		request.ActingUserID = userID
	}
	space, err := s.Runs.OpenSpace(ctx, request)
	if err != nil {
		return run.Space{}, err
	}
	s.captureChanges(ctx, space.ID, userID)
	return space, nil
}

// OpenTicket opens a ticket in a new space, whose repos, adapter and model come from place.
func (s *Service) OpenTicket(ctx context.Context, workspace team.Workspace, place run.Request, change automation.TicketChange, caller runs.Caller) (automation.Ticket, error) {
	place.Prompt = "none" // A ticket has no prompt, but a request is not valid without one.
	place, err := s.prepare(ctx, workspace, place)
	if err != nil {
		return automation.Ticket{}, err
	}
	if err := place.Validate(); err != nil {
		return automation.Ticket{}, err
	}
	ticket, err := s.Automations.OpenTicket(ctx, uuid.NewString(), place, change, automations.AuthorOf(caller))
	if err != nil {
		return automation.Ticket{}, err
	}
	s.captureChanges(ctx, ticket.SpaceID, caller.UserID)
	return ticket, nil
}

// ApplyTeam checks the repos that a team file links and the fallbacks that it names, and then applies the file.
func (s *Service) ApplyTeam(ctx context.Context, wanted teamfile.Team, dryRun bool) ([]teamfile.Change, error) {
	for _, workspace := range wanted {
		for _, repo := range workspace.Repos {
			if err := worktree.Check(ctx, repo.Source); err != nil {
				return nil, run.Invalidf("the repo %s of the workspace %s: %v", repo.Name, workspace.Name, err)
			}
		}
	}
	if err := s.Runs.CheckFallbacks(ctx, wanted); err != nil {
		return nil, err
	}
	return roster.Apply(ctx, s.DB, wanted, dryRun)
}

// prepare checks that this host can serve a request, and returns it with its workspace's id and with each repo pinned.
func (s *Service) prepare(ctx context.Context, workspace team.Workspace, request run.Request) (run.Request, error) {
	if err := s.Host.CheckSandbox(); err != nil {
		return run.Request{}, err
	}
	request.Workspace = workspace.ID
	sources, err := runs.Sources(workspace, request)
	if err != nil {
		return run.Request{}, err
	}
	// A request with too many repos is refused when it is validated, so there is no need to look at them all.
	for i, source := range sources[:min(len(sources), run.MaxRepos)] {
		request.Repos[i].Pin, err = pin(ctx, source, request.PullRequest != 0)
		if err != nil {
			return run.Request{}, err
		}
	}
	return request, nil
}

// prepareWithForge is prepare for a request that may name an issue or a pull request, which it reads.
func (s *Service) prepareWithForge(ctx context.Context, workspace team.Workspace, request run.Request, userID string) (run.Request, error) {
	request, err := s.prepare(ctx, workspace, request)
	if err != nil {
		return run.Request{}, err
	}
	return s.Pulls.Complete(ctx, request, userID)
}

// pin finds the commit that a source stands for now. The ref of a pull request exists only upstream, so it gets no pin.
func pin(ctx context.Context, source run.Source, forPullRequest bool) (run.Pin, error) {
	if forPullRequest {
		source.Ref = ""
		return run.Pin{}, worktree.Check(ctx, source)
	}
	return worktree.Pin(ctx, source)
}

// captureChanges copies the user's uncommitted changes into a new space. That is slow, so if the request runs in a transaction,
// it waits until that has committed.
func (s *Service) captureChanges(ctx context.Context, spaceID, userID string) {
	store.AfterWrites(ctx, func() { s.Spaces.Capture(ctx, spaceID, userID) })
}
