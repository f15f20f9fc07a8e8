package runs

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/dispatch/dispatch/internal/control/keyring"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
	"github.com/dispatch/dispatch/internal/store"
)

// Configure fills in a new run from a request. What the request leaves open is taken from the locked space, and
// then from the agent. If a person chooses an adapter or a model for the space's default agent, the space remembers it.
func (s *Service) Configure(ctx context.Context, tx SpaceTx, r *run.Run, agent team.Agent, request run.Request, caller Caller) error {
	if request.Issue != 0 {
		return run.Invalidf("an issue cannot be read for this kind of request: put its text in the prompt")
	}
	choice := request.Choice
	if agent.ID == tx.Space.AgentID {
		choice = choice.Or(tx.Space.Choice)
		if !caller.Automatic {
			tx.Space.Choice = choice
		}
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
	r.Choice = choice.Or(agent.Choice)
	r.Mode = cmp.Or(request.Mode, tx.Space.Mode)
	r.TicketID = request.TicketID
	r.PipelineRunID = request.PipelineRunID
	r.ActingUserID = userID
	r.Terms = termsOf(*r, agent, request, coAuthor)
	r.Terms.Skills = tx.Workspace.SkillsOf(agent)
	r.Terms.TraceParent = caller.TraceParent
	if request.Merge != "" {
		merged, err := findWorkToMerge(ctx, tx, request.Merge, userID)
		if err != nil {
			return err
		}
		r.Terms.Absorb = []string{merged.ID}
	}
	if err := s.checkEnvironment(ctx, tx.Reader, *r, caller); err != nil {
		return err
	}
	keys := keyring.Ask{Keys: caller.Keys, KeysOf: caller.KeysOf, Named: request.Credential}
	return s.completeChoice(ctx, tx, r, keys, len(request.Fallbacks) > 0)
}

// checkEnvironment refuses a port of the host to anybody but the owner, and a secret that has no value.
func (s *Service) checkEnvironment(ctx context.Context, db store.Reader, r run.Run, caller Caller) error {
	asked := r.Terms.Environment
	if len(asked.Forward) > 0 && r.ActingUserID != run.Owner {
		return run.Invalidf("only the server's owner may forward a port of its machine: ask them to accept it in the repo's .dispatch.yaml")
	}
	if len(asked.Secrets) == 0 {
		return nil
	}
	secrets, err := s.Keys.Secrets(ctx, db, r, caller.Keys)
	if err != nil {
		return err
	}
	return secrets.Check(asked.Secrets)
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
		Environment:   request.Environment,
		UsualSilence:  request.Silence == 0 && agent.Silence == 0,
		Check:         request.Check,
		NoCheck:       request.NoCheck,
		Credential:    request.Credential,
	}
	if request.BudgetCents > 0 {
		terms.Ceiling = run.Ceiling{BudgetID: r.OwnBudgetID(), AllowanceMicros: request.BudgetCents * run.MicrosPerCent}
	}
	// An identity in the request replaces both the agent's and the trailer that credits the person.
	if request.GitIdentity != nil {
		terms.Author = *request.GitIdentity
	} else if coAuthor != nil && coAuthor.Valid() {
		terms.CoAuthor = coAuthor
	}
	return terms
}
