package automations

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dispatch/dispatch/internal/control/roster"
	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/temporal/contract"
)

// ApproveProposal turns a chain's proposal into tickets that share its budget, and has their workflow started.
func (s *Service) ApproveProposal(ctx context.Context, r run.Run, caller runs.Caller) (o automation.Orchestration, err error) {
	_, err = s.runs.InChain(ctx, r, func(tx runs.SpaceTx, last run.Run) (run.Run, error) {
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
		if err := s.addTickets(ctx, tx, o, last, AuthorOf(caller)); err != nil {
			return last, err
		}
		last.ApprovedAs = o.ID
		return last, errors.Join(store.Orchestrations.Put(ctx, tx.Tx, o), tx.PutRun(ctx, last),
			beginWorkflow(ctx, tx, contract.OrchestrationWorkflow, automation.OrchestrationWorkflowID(o.ID), o.Goal, contract.Ref{ID: o.ID}))
	})
	return o, err
}

// addTickets gives each ticket to the agent that has its role's name, as a name or a role, or else to the one who proposed it.
func (s *Service) addTickets(ctx context.Context, tx runs.SpaceTx, o automation.Orchestration, proposer run.Run, by Author) error {
	agents, err := roster.Agents(ctx, tx.Reader, o.WorkspaceID)
	if err != nil {
		return err
	}
	by.SpaceID = tx.Space.ID
	by.Origin.Ceiling = run.Ceiling{BudgetID: o.ID, AllowanceMicros: o.BudgetCents * run.MicrosPerCent}
	for _, proposed := range proposer.Proposal.Tickets {
		t, place := automation.Ticket{ID: run.DerivedID(o.ID, proposed.ID), OrchestrationID: o.ID}, Place(*tx.Space)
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
