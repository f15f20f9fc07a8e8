package runs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/control/keyring"
	"github.com/dispatch/dispatch/internal/core/acpagent"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
	"github.com/dispatch/dispatch/internal/store"
)

// Configure fills in a new run from a request. What the request leaves open is taken from the locked space, and
// then from the agent. If a person chooses an adapter or a model for the space's default agent, the space remembers it.
func (s *Service) Configure(ctx context.Context, tx SpaceTx, r *run.Run, agent team.Agent, request run.Request, caller Caller) error {
	choice := request.Choice
	if agent.ID == tx.Space.AgentID {
		choice = choice.Or(tx.Space.Choice)
		if !caller.Automatic {
			tx.Space.Choice = choice
		}
	}
	keys := keyring.Ask{Keys: caller.Keys, KeysOf: caller.KeysOf, Named: request.Credential}
	choice, err := s.completeChoice(ctx, tx, choice.Or(agent.Choice), keys)
	if err != nil {
		return err
	}
	userID, coAuthor, err := actingUser(ctx, tx.Reader, request, caller)
	if err != nil {
		return err
	}
	if err := s.Limits.CheckMemory(request.Memory, userID); err != nil {
		return err
	}

	r.WorkspaceID = tx.Space.WorkspaceID
	r.SpaceID = tx.Space.ID
	r.SpaceName = tx.Space.Name
	r.AgentID = agent.ID
	r.AgentName = agent.Name
	r.Choice = choice
	r.Mode = cmp.Or(request.Mode, tx.Space.Mode)
	r.TicketID = request.TicketID
	r.PipelineRunID = request.PipelineRunID
	r.ActingUserID = userID
	r.Terms = termsOf(*r, agent, request, coAuthor)
	return nil
}

// actingUser returns the user with whose rights a request runs, and the person whom its commits credit, if any.
func actingUser(ctx context.Context, db store.Reader, request run.Request, caller Caller) (userID string, coAuthor *run.GitIdentity, err error) {
	if request.ActingUserID == "" || request.ActingUserID == run.Owner {
		return cmp.Or(request.ActingUserID, caller.UserID, run.Owner), caller.CoAuthor, nil
	}
	member, err := db.Member(ctx, request.ActingUserID)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return "", nil, fmt.Errorf("look up the acting user: %w", err)
	}
	// An id that is no member's, such as one from a pipeline's own system, is kept as it is. It has a member's rights.
	return cmp.Or(member.ID, request.ActingUserID), member.CoAuthor(), nil
}

// termsOf returns the terms of a run whose log has been filled in.
func termsOf(r run.Run, agent team.Agent, request run.Request, coAuthor *run.GitIdentity) run.Terms {
	terms := run.Terms{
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
		terms.Ceiling = run.Ceiling{BudgetID: r.ID, AllowanceMicros: request.BudgetCents * run.MicrosPerCent}
	}
	// An identity in the request replaces both the agent's and the trailer that credits the person.
	if request.GitIdentity != nil {
		terms.Author = *request.GitIdentity
	} else if coAuthor != nil && coAuthor.Valid() {
		terms.CoAuthor = coAuthor
	}
	return terms
}

// completeChoice fills in the adapter, its command and the model, where nobody has chosen them.
// It refuses a model that the adapter cannot use.
func (s *Service) completeChoice(ctx context.Context, tx SpaceTx, choice run.Choice, keys keyring.Ask) (run.Choice, error) {
	choice.Adapter = cmp.Or(choice.Adapter, run.Builtin)
	keys.Settings = tx.Workspace.Adapters[choice.Adapter]
	if len(choice.Command) == 0 {
		choice.Command = keys.Settings.Command
	}
	if choice.Adapter == run.ACP && len(choice.Command) == 0 {
		return choice, run.Invalidf("the acp adapter needs an agent to run: give --acp (in JSON, \"command\") a command line, or one of %s", strings.Join(acpagent.Presets(), ", "))
	}

	providers := providersOf(choice)
	if choice.Model != "" {
		if !slices.Contains(providers, choice.Model.Provider()) {
			return choice, run.Invalidf("this %s agent cannot use %s: choose a model from %v", choice.Adapter, choice.Model, providers)
		}
		return choice, nil
	}

	sources, err := s.Keys.Sources(ctx, tx.Reader, keys)
	if err != nil {
		return choice, err
	}
	choice.Model = defaultModel(choice, providers, sources)
	return choice, nil
}

// providersOf lists the providers that the chosen program can use, the preferred one first.
func providersOf(choice run.Choice) []run.Provider {
	switch choice.Adapter {
	case run.Claude:
		return []run.Provider{run.Anthropic}
	case run.ACP:
		return acpagent.Resolve(choice.Command).Providers
	default:
		return []run.Provider{run.Anthropic, run.OpenAI}
	}
}

var defaultModels = map[run.Provider]run.Model{
	run.Anthropic: "anthropic/claude-sonnet-5-5",
	run.OpenAI:    "openai/gpt-5.5",
	run.Gemini:    "gemini/gemini-2.5-pro",
}

// defaultModel returns the default model of the first provider that there is a key for, going through the sources
// in order. With no key at all it returns the preferred provider's, which the error about the missing key then names.
func defaultModel(choice run.Choice, providers []run.Provider, sources []keyring.Source) run.Model {
	for _, source := range sources {
		for _, provider := range providers {
			choice.Model = defaultModels[provider]
			if _, found := source.For(choice); found {
				return choice.Model
			}
		}
	}
	return defaultModels[providers[0]]
}
