package automations

import (
	"context"
	"fmt"
	"slices"

	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/temporal/contract"
)

// Orchestration reads an orchestration with its tickets and its spend.
func (s *Service) Orchestration(ctx context.Context, id string) (automation.Orchestration, error) {
	orchestration, err := store.Orchestrations.Get(ctx, s.db.Reader, id)
	if err != nil {
		return orchestration, err
	}
	orchestration.SpentMicros, err = s.db.BudgetSpent(ctx, id)
	if err != nil {
		return orchestration, err
	}
	orchestration.Tickets, err = store.Tickets.Group(ctx, s.db.Reader, id)
	return orchestration, err
}

// Orchestrate takes an orchestration one step further, and is safe to repeat. It makes a run for each ticket that is ready,
// and returns the runs whose workflows the orchestration's workflow must start. Once no ticket is in progress, it ends the orchestration.
func (s *Service) Orchestrate(ctx context.Context, id string) (contract.OrchestrationState, error) {
	orchestration, err := s.Orchestration(ctx, id)
	if err != nil {
		return contract.OrchestrationState{}, err
	}
	if orchestration.Status != automation.Active {
		return contract.OrchestrationState{Status: orchestration.Status, Reason: orchestration.Reason}, nil
	}
	if !orchestration.BudgetSpent() {
		orchestration.Tickets, err = s.startReadyTickets(ctx, orchestration)
		if err != nil {
			return contract.OrchestrationState{}, err
		}
	}

	status, reason := orchestration.Assess()
	state := contract.OrchestrationState{Status: status, Reason: reason}
	if status != automation.Active {
		return state, s.endOrchestration(ctx, orchestration, status, reason)
	}
	state.Due, err = s.runsWithoutWorkflow(ctx, orchestration)
	return state, err
}

// startReadyTickets starts each ticket of an orchestration that is ready. It returns all the tickets as they then stand.
func (s *Service) startReadyTickets(ctx context.Context, orchestration automation.Orchestration) ([]automation.Ticket, error) {
	workflowID := automation.OrchestrationWorkflowID(orchestration.ID)
	tickets := slices.Clone(orchestration.Tickets)
	for i, ticket := range orchestration.Tickets {
		if !ticket.Ready(orchestration.Tickets) {
			continue
		}
		started, err := s.inTicket(ctx, ticket, func(tx runs.SpaceTx, locked *automation.Ticket) error {
			return s.startIfReady(ctx, tx, locked, workflowID)
		})
		if err != nil {
			return nil, fmt.Errorf("start ticket %s: %w", run.ShortID(ticket.ID), err)
		}
		tickets[i] = started
	}
	return tickets, nil
}

// runsWithoutWorkflow lists the runs that the orchestration's workflow is to start as its children, and has not started yet.
func (s *Service) runsWithoutWorkflow(ctx context.Context, orchestration automation.Orchestration) ([]contract.RunInfo, error) {
	workflowID := automation.OrchestrationWorkflowID(orchestration.ID)
	var due []contract.RunInfo
	for _, ticket := range orchestration.Tickets {
		if ticket.Status != automation.TicketInProgress {
			continue
		}
		r, err := s.db.Run(ctx, ticket.RunID)
		if err != nil {
			return nil, fmt.Errorf("read the run of ticket %s: %w", run.ShortID(ticket.ID), err)
		}
		if r.Starter == workflowID && r.Execution == (run.Execution{}) {
			due = append(due, contract.RunInfoOf(r.Log))
		}
	}
	return due, nil
}

// CancelOrchestration ends an orchestration that is still active, and stops its runs.
func (s *Service) CancelOrchestration(ctx context.Context, id string) error {
	orchestration, err := s.Orchestration(ctx, id)
	if err != nil {
		return err
	}
	return s.endOrchestration(ctx, orchestration, automation.Cancelled, "It was cancelled.")
}

// endOrchestration records how an orchestration ended, and cancels the tickets that are left. It does both in one transaction,
// under the orchestration's lock: if a cancellation and a natural end race, the first counts and the second changes nothing.
func (s *Service) endOrchestration(ctx context.Context, orchestration automation.Orchestration, status automation.Status, reason string) error {
	return s.db.Write(ctx, func(tx *store.Tx) error {
		current, err := store.Orchestrations.Lock(ctx, tx, orchestration.ID)
		if err != nil {
			return err
		}
		if current.Status != automation.Active {
			return nil
		}
		if err := s.cancelTickets(ctx, tx, orchestration.ID); err != nil {
			return err
		}
		if status == automation.Cancelled {
			if err := stopSpenders(ctx, tx, orchestration.ID, "its orchestration"); err != nil {
				return err
			}
		}
		tx.Publish(automation.DomainEvent{
			Type:         automation.OrchestrationEnded,
			WorkspaceID:  orchestration.WorkspaceID,
			RunID:        orchestration.RunID,
			ActingUserID: orchestration.ActingUserID,
			Text:         run.Headline(string(status)+": "+orchestration.Goal, 300),
		})
		orchestration.Status = status
		orchestration.Reason = reason
		orchestration.Tickets = nil // they are rows of their own
		return store.Orchestrations.Put(ctx, tx, orchestration)
	})
}

// cancelTickets cancels the unfinished tickets of an orchestration or of a parent ticket, and their children in turn.
func (s *Service) cancelTickets(ctx context.Context, tx *store.Tx, ownerID string) error {
	tickets, err := store.Tickets.Group(ctx, tx.Reader, ownerID)
	if err != nil {
		return err
	}
	for _, ticket := range tickets {
		if ticket.Ended() {
			continue
		}
		err := runs.LockSpace(ctx, tx, ticket.SpaceID, func(tx runs.SpaceTx) error {
			return s.cancelTicket(ctx, tx, ticket.ID)
		})
		if err != nil {
			return fmt.Errorf("cancel ticket %s: %w", run.ShortID(ticket.ID), err)
		}
	}
	return nil
}

// cancelTicket cancels the ticket of the locked space and its children, unless it ended before it could be locked.
func (s *Service) cancelTicket(ctx context.Context, tx runs.SpaceTx, id string) error {
	ticket, err := store.Tickets.Lock(ctx, tx.Tx, id)
	if err != nil {
		return err
	}
	if ticket.Ended() {
		return nil
	}
	author := Author{Name: "its orchestration", Origin: run.Origin{UserID: ticket.Origin.UserID}}
	if err := s.changeTicket(ctx, tx, &ticket, automation.TicketChange{Status: automation.TicketCancelled}, author); err != nil {
		return err
	}
	return s.cancelTickets(ctx, tx.Tx, ticket.ID)
}
