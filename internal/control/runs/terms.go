package runs

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/control/keyring"
	"github.com/dispatch/dispatch/internal/core/acpagent"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
	"github.com/dispatch/dispatch/internal/store"
)

// Configure settles what the request left open, from the space and then the agent. The space remembers the choice that a person made.
func (s *Service) Configure(ctx context.Context, tx SpaceTx, r *run.Run, agent team.Agent, request run.Request, caller Caller) (err error) {
	space, choice := tx.Space, request.Choice
	if agent.ID == space.AgentID {
		if choice = choice.Or(space.Choice); !caller.Automatic {
			space.Choice = choice
		}
	}
	if r.Choice, err = s.complete(ctx, tx, choice.Or(agent.Choice), keyring.Ask{Keys: caller.Keys, KeysOf: caller.KeysOf, Named: request.Credential}); err != nil {
		return err
	}
	r.WorkspaceID, r.SpaceID, r.SpaceName, r.AgentID, r.AgentName = space.WorkspaceID, space.ID, space.Name, agent.ID, agent.Name
	r.Mode, r.TicketID, r.PipelineRunID = cmp.Or(request.Mode, space.Mode), request.TicketID, request.PipelineRunID
	r.ActingUserID = cmp.Or(request.ActingUserID, caller.UserID, run.Owner)
	if request.ActingUserID != "" && request.ActingUserID != run.Owner {
		// An id that is no member's, such as one from a pipeline's own system, is kept, and has a member's rights.
		member, err := tx.Member(ctx, request.ActingUserID)
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return err
		}
		r.ActingUserID, caller.CoAuthor = cmp.Or(member.ID, r.ActingUserID), member.CoAuthor()
	}
	if err := s.Limits.CheckMemory(request.Memory, r.ActingUserID); err != nil {
		return err
	}
	r.Terms = run.Terms{
		Memory:        request.Memory,
		Silence:       cmp.Or(request.Silence, agent.Silence, run.Duration(r.Mode.Profile().Silence)),
		OutputSchema:  request.OutputSchema,
		AwaitApprover: request.Approvals == run.ApprovalsWait,
		Pipeline:      r.WakeReason == run.WakePipelineStep || r.PipelineRunID != "",
		Author:        agent.GitIdentity(),
		Skills:        agent.Skills,
		Credential:    request.Credential,
	}
	if request.BudgetCents > 0 {
		r.Terms.Ceiling = run.Ceiling{BudgetID: r.ID, AllowanceMicros: request.BudgetCents * run.MicrosPerCent}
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
func (s *Service) complete(ctx context.Context, tx SpaceTx, choice run.Choice, ask keyring.Ask) (run.Choice, error) {
	choice.Adapter = cmp.Or(choice.Adapter, run.Builtin)
	if ask.Settings = tx.Workspace.Adapters[choice.Adapter]; len(choice.Command) == 0 {
		choice.Command = ask.Settings.Command
	}
	providers := []run.Provider{run.Anthropic, run.OpenAI}
	switch {
	case choice.Adapter == run.Claude:
		providers = providers[:1]
	case choice.Adapter == run.ACP && len(choice.Command) == 0:
		return choice, run.Invalidf("the acp adapter needs an agent to run: give --acp (in JSON, \"command\") a command line, or one of %s", strings.Join(acpagent.Presets(), ", "))
	case choice.Adapter == run.ACP:
		providers = acpagent.Resolve(choice.Command).Providers
	}
	if choice.Model != "" {
		if !slices.Contains(providers, choice.Model.Provider()) {
			return choice, run.Invalidf("this %s agent cannot use %s: choose a model from %v", choice.Adapter, choice.Model, providers)
		}
		return choice, nil
	}
	sets, err := s.Keys.Sources(ctx, tx.Reader, ask)
	if err != nil {
		return choice, err
	}
	for _, set := range sets {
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
