package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/dispatch/dispatch/internal/adapter/acp"
	"github.com/dispatch/dispatch/internal/credential"
	"github.com/dispatch/dispatch/internal/run"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/tools"
)

// Accept stores a person's request as a pending run. Once it returns, the run happens whatever crashes.
func (s *Service) Accept(ctx context.Context, request run.Request, caller Caller) (run.Run, error) {
	id := uuid.NewString()
	return s.accept(ctx, run.Run{Log: run.Log{ID: id, WorkflowID: run.WorkflowID(id), WakeReason: run.WakeUserMessage}}, request, caller)
}

func (s *Service) accept(ctx context.Context, r run.Run, request run.Request, caller Caller) (run.Run, error) {
	if err := request.Validate(); err != nil {
		return r, err
	}
	if _, err := tools.CompileSchema(request.OutputSchema); err != nil {
		return r, err
	}
	err := s.DB.Write(ctx, func(tx *store.Tx) error {
		workspace, err := FindWorkspace(ctx, tx.Reader, request.Workspace)
		if err != nil {
			return err
		}
		space, err := findOrAddSpace(ctx, tx, workspace, request)
		if err != nil {
			return err
		}
		return lock(ctx, tx, space.ID, func(tx locked) error {
			if err := s.fill(ctx, tx, &r, request, caller); err != nil {
				return err
			}
			return s.start(ctx, tx, &r, request.Prompt, caller)
		})
	})
	return r, err
}

// fill settles what the request left open, from the space and then the agent. The space remembers what was asked for.
func (s *Service) fill(ctx context.Context, tx locked, r *run.Run, request run.Request, caller Caller) error {
	space := tx.space
	agent, err := FindAgent(ctx, tx.Reader, space.WorkspaceID, cmp.Or(request.Agent, space.AgentID))
	if err != nil {
		return err
	}
	if space.Turns == 0 {
		space.AgentID = agent.ID
	}
	choice := request.Choice
	if agent.ID == space.AgentID {
		space.Choice = choice.Or(space.Choice)
		choice = space.Choice
	}
	if r.Choice, err = complete(choice.Or(agent.Choice), caller.Keys, s.Keys.Server()); err != nil {
		return err
	}
	space.Mode = cmp.Or(request.Mode, space.Mode)
	r.WorkspaceID, r.SpaceID, r.SpaceName, r.AgentID, r.AgentName, r.Mode = space.WorkspaceID, space.ID, space.Name, agent.ID, agent.Name, space.Mode
	r.TicketID, r.PipelineRunID, r.ActingUserID = request.TicketID, request.PipelineRunID, request.ActingUserID
	r.Terms = run.Terms{
		Silence:       cmp.Or(request.Silence, agent.Silence, run.Duration(r.Mode.Profile().Silence)),
		CeilingMicros: request.BudgetCents * 10_000,
		OutputSchema:  request.OutputSchema,
		AwaitApprover: request.Approvals == run.ApprovalsWait,
		Pipeline:      r.WakeReason == run.WakePipelineStep || r.PipelineRunID != "",
		Author:        agent.GitIdentity(),
	}
	if request.GitIdentity != nil {
		r.Terms.Author = *request.GitIdentity
	} else if caller.CoAuthor != nil && caller.CoAuthor.Valid() {
		r.Terms.CoAuthor = caller.CoAuthor
	}
	return nil
}

var defaultModels = map[run.Provider]run.Model{
	run.Anthropic: "anthropic/claude-sonnet-5-5",
	run.OpenAI:    "openai/gpt-5.5",
	run.Gemini:    "gemini/gemini-2.5-pro",
}

// complete gives a choice its adapter, and the default model of the first provider that there is a key for.
func complete(choice run.Choice, keys ...credential.Set) (run.Choice, error) {
	choice.Adapter = cmp.Or(choice.Adapter, run.Builtin)
	providers := []run.Provider{run.Anthropic, run.OpenAI}
	switch {
	case choice.Adapter == run.Claude:
		providers = providers[:1]
	case choice.Adapter == run.ACP && len(choice.Command) == 0:
		return choice, run.Invalidf("the acp adapter needs an agent to run: give --acp (in JSON, \"command\") a command line, or one of %s", strings.Join(acp.Presets(), ", "))
	case choice.Adapter == run.ACP:
		providers = acp.Providers(choice.Command)
	}
	if choice.Model != "" {
		if !slices.Contains(providers, choice.Model.Provider()) {
			return choice, run.Invalidf("this %s agent cannot use %s: choose a model from %v", choice.Adapter, choice.Model, providers)
		}
		return choice, nil
	}
	for _, set := range keys {
		for _, provider := range providers {
			choice.Model = defaultModels[provider]
			if _, ok := set.For(choice); ok {
				return choice, nil
			}
		}
	}
	choice.Model = defaultModels[providers[0]]
	return choice, nil
}

func findOrAddSpace(ctx context.Context, tx *store.Tx, workspace run.Workspace, request run.Request) (run.Space, error) {
	id := uuid.NewString()
	fresh := run.Space{
		ID: id, WorkspaceID: workspace.ID, Name: cmp.Or(request.Space, run.ShortID(id)), Mode: run.Chat,
		AgentID: workspace.DefaultAgentID, UpdatedAt: time.Now().UTC(),
	}
	for _, repo := range request.Repos {
		repo.Ref = cmp.Or(repo.Ref, request.Ref)
		fresh.Repos = append(fresh.Repos, repo)
	}
	// An id names a space that exists, and is never a new space's name.
	if uuid.Validate(request.Space) != nil {
		if err := tx.AddSpace(ctx, fresh); err != nil {
			return fresh, err
		}
	}
	space, err := FindSpace(ctx, tx.Reader, workspace.ID, fresh.Name)
	switch sameRepo := func(a, b run.Source) bool { return a.Location == b.Location }; {
	case err != nil || space.ID == id:
		return space, err
	case request.Space == "":
		return space, errors.New("the new space's name is taken: try again")
	case len(fresh.Repos) > 0 && !slices.EqualFunc(fresh.Repos, space.Repos, sameRepo):
		return space, run.Invalidf("the space %s holds other repos: leave the repos out to go on there, or choose a new space", space.Name)
	case slices.ContainsFunc(fresh.Repos, func(repo run.Source) bool { return repo.IncludeChanges }):
		return space, run.Invalidf("the space %s already has its worktrees, so changes cannot be carried into it: choose a new space", space.Name)
	}
	for i, repo := range fresh.Repos {
		if repo.Ref != "" && repo.Ref != "HEAD" && repo.Ref != space.Repos[i].Ref {
			return space, run.Invalidf("the space %s did not start at %s: leave the ref out to go on there, or choose a new space", space.Name, repo.Ref)
		}
	}
	return space, nil
}
