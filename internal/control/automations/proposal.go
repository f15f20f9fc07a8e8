package automations

import (
	"cmp"
	"context"
	"fmt"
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

// ApproveProposal turns the proposal that a run ended with into an orchestration: tickets that share the proposal's budget,
// and a workflow that starts them in order.
func (s *Service) ApproveProposal(ctx context.Context, r run.Run, caller runs.Caller) (automation.Orchestration, error) {
	var orchestration automation.Orchestration
	_, err := s.runs.InChain(ctx, r, func(tx runs.SpaceTx, proposer run.Run) (run.Run, error) {
		shortID := run.ShortID(proposer.ID)
		if proposer.Proposal == nil || !proposer.Closed() {
			return proposer, run.Invalidf("run %s has not ended with a proposal: `dispatch run --mode orchestrate` makes one", shortID)
		}
		if proposer.DiscardedBy != "" {
			return proposer, run.Invalidf("%s discarded the proposal of run %s: ask for a new one", proposer.DiscardedBy, shortID)
		}
		if proposer.ApprovedAs != "" {
			return proposer, run.Invalidf("the proposal of run %s was already approved: see `dispatch orchestration show %s`", shortID, run.ShortID(proposer.ApprovedAs))
		}

		orchestration = automation.Orchestration{
			ID:           run.DerivedID(proposer.ID, "orchestration"),
			WorkspaceID:  proposer.WorkspaceID,
			RunID:        proposer.ID,
			Goal:         proposer.Proposal.Goal,
			BudgetCents:  proposer.Proposal.BudgetCents,
			Status:       automation.Active,
			ActingUserID: caller.UserID,
			CreatedAt:    time.Now().UTC(),
		}
		if err := s.addProposedTickets(ctx, tx, orchestration, proposer, AuthorOf(caller)); err != nil {
			return proposer, err
		}
		if err := store.Orchestrations.Put(ctx, tx.Tx, orchestration); err != nil {
			return proposer, err
		}
		proposer.ApprovedAs = orchestration.ID
		if err := tx.PutRun(ctx, proposer); err != nil {
			return proposer, err
		}
		workflowID := automation.OrchestrationWorkflowID(orchestration.ID)
		return proposer, startWorkflow(ctx, tx, contract.OrchestrationWorkflow, workflowID, orchestration.Goal, contract.Ref{ID: orchestration.ID})
	})
	return orchestration, err
}

// addProposedTickets stores the tickets of an approved proposal. The locked space is the proposer's, and each ticket gets its repos.
func (s *Service) addProposedTickets(ctx context.Context, tx runs.SpaceTx, orchestration automation.Orchestration, proposer run.Run, approver Author) error {
	agents, err := roster.Agents(ctx, tx.Reader, orchestration.WorkspaceID)
	if err != nil {
		return err
	}
	approver.SpaceID = tx.Space.ID
	approver.Origin.Ceiling = run.Ceiling{BudgetID: orchestration.ID, AllowanceMicros: orchestration.BudgetCents * run.MicrosPerCent}

	for _, proposed := range proposer.Proposal.Tickets {
		ticket := automation.Ticket{ID: run.DerivedID(orchestration.ID, proposed.ID), OrchestrationID: orchestration.ID}
		for _, dependency := range proposed.DependsOn {
			ticket.DependsOn = append(ticket.DependsOn, run.DerivedID(orchestration.ID, dependency))
		}
		body := fmt.Sprintf("%s\n\nYour role is %s. This is one part of a larger goal: %s", proposed.Detail, proposed.Role, orchestration.Goal)
		change := automation.TicketChange{
			Title:    run.Headline(proposed.Title, automation.MaxTicketTitle),
			Body:     strings.TrimSpace(body),
			Assignee: cmp.Or(agentForRole(agents, proposed.Role), proposer.AgentID),
		}
		space := RequestWithReposOf(*tx.Space)
		if change.Assignee == proposer.AgentID {
			space.Choice = proposer.Choice
		}
		if err := s.addTicket(ctx, tx.Tx, &ticket, space, change, approver); err != nil {
			return err
		}
	}
	return nil
}

// agentForRole returns the id of the first agent whose name or role is the given role, or "" if there is none.
func agentForRole(agents []team.Agent, role string) string {
	for _, agent := range agents {
		if strings.EqualFold(agent.Name, role) || strings.EqualFold(agent.Role, role) {
			return agent.ID
		}
	}
	return ""
}
