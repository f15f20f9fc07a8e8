package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/dispatch/dispatch/internal/control/roster"
	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/temporal/contract"
)

// ApprovePlan returns a space to chat mode, and starts the run that carries out a chain's plan.
func (s *Service) ApprovePlan(ctx context.Context, r run.Run, remark string, caller Caller) (run.Run, error) {
	return s.inChain(ctx, r, func(tx locked, last run.Run) (run.Run, error) {
		switch id := run.ShortID(last.ID); {
		case last.Plan == nil:
			return last, run.Invalidf("run %s has no plan: `dispatch run --mode plan` makes one, and `dispatch approvals` lists what else waits", id)
		case !last.Closed():
			return last, run.Invalidf("run %s may still change its plan: approve it after `dispatch wait %s`", id, id)
		case last.ApprovedAs != "":
			return last, run.Invalidf("the plan of run %s was already approved, and run %s carries it out", id, run.ShortID(last.ApprovedAs))
		}
		next := successor(last, uuid.NewString())
		if next.Terms.Silence == run.Duration(last.Mode.Profile().Silence) {
			next.Terms.Silence = run.Duration(run.Chat.Profile().Silence)
		}
		tx.space.Mode, next.Mode, next.Terms.OutputSchema, last.ApprovedAs = run.Chat, run.Chat, nil, next.ID
		text := strings.TrimSpace(fmt.Sprintf("Carry out the approved plan: %s\n%s", last.Plan, remark))
		actFor(&next, caller)
		if err := s.start(ctx, tx, &next, run.Message{Author: caller.Name, Text: text}, caller); err != nil {
			return next, err
		}
		return next, tx.PutRun(ctx, last)
	})
}

// ApproveProposal turns a chain's proposal into tickets that share its budget, and has their workflow started.
func (s *Service) ApproveProposal(ctx context.Context, r run.Run, caller Caller) (o automation.Orchestration, err error) {
	_, err = s.inChain(ctx, r, func(tx locked, last run.Run) (run.Run, error) {
		switch id := run.ShortID(last.ID); {
		case last.Proposal == nil || !last.Closed():
			return last, run.Invalidf("run %s has not ended with a proposal: `dispatch run --mode orchestrate` makes one", id)
		case last.ApprovedAs != "":
			return last, run.Invalidf("the proposal of run %s was already approved: see `dispatch orchestration show %s`", id, run.ShortID(last.ApprovedAs))
		}
		o = automation.Orchestration{
			ID: run.DerivedID(last.ID, "orchestration"), WorkspaceID: last.WorkspaceID, RunID: last.ID, Goal: last.Proposal.Goal,
			BudgetCents: last.Proposal.BudgetCents, Status: automation.Active, ActingUserID: caller.UserID, CreatedAt: time.Now().UTC(),
		}
		if err := s.addTickets(ctx, tx, o, last, caller.Author()); err != nil {
			return last, err
		}
		last.ApprovedAs = o.ID
		return last, errors.Join(store.Orchestrations.Put(ctx, tx.Tx, o), tx.PutRun(ctx, last),
			beginWorkflow(ctx, tx, contract.OrchestrationWorkflow, automation.OrchestrationWorkflowID(o.ID), o.Goal, contract.Ref{ID: o.ID}))
	})
	return o, err
}

// addTickets gives each ticket to the agent that has its role's name, as a name or a role, or else to the one who proposed it.
func (s *Service) addTickets(ctx context.Context, tx locked, o automation.Orchestration, proposer run.Run, by Author) error {
	agents, err := roster.Agents(ctx, tx.Reader, o.WorkspaceID)
	if err != nil {
		return err
	}
	by.SpaceID = tx.space.ID
	by.Origin.Ceiling = run.Ceiling{BudgetID: o.ID, AllowanceMicros: o.BudgetCents * run.MicrosPerCent}
	for _, proposed := range proposer.Proposal.Tickets {
		t, place := automation.Ticket{ID: run.DerivedID(o.ID, proposed.ID), OrchestrationID: o.ID}, Place(*tx.space)
		for _, id := range proposed.DependsOn {
			t.DependsOn = append(t.DependsOn, run.DerivedID(o.ID, id))
		}
		change := automation.TicketChange{
			Title: proposed.Title, Assignee: proposer.AgentID,
			Body: strings.TrimSpace(fmt.Sprintf("%s\n\nYour role is %s. This is one part of a larger goal: %s", proposed.Detail, proposed.Role, o.Goal)),
		}
		if i := slices.IndexFunc(agents, func(a team.Agent) bool {
			return strings.EqualFold(a.Name, proposed.Role) || strings.EqualFold(a.Role, proposed.Role)
		}); i >= 0 {
			change.Assignee = agents[i].ID
		}
		if change.Assignee == proposer.AgentID {
			place.Choice = proposer.Choice
		}
		if err := s.addTicket(ctx, tx.Tx, &t, place, change, by); err != nil {
			return err
		}
	}
	return nil
}
