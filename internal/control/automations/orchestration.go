package automations

import (
	"context"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/temporal/contract"
)

// Orchestration reads an orchestration with its tickets and its spend.
func (s *Service) Orchestration(ctx context.Context, id string) (o automation.Orchestration, err error) {
	if o, err = store.Orchestrations.Get(ctx, s.db.Reader, id); err != nil {
		return o, err
	}
	if o.SpentMicros, err = s.db.BudgetSpent(ctx, id); err != nil {
		return o, err
	}
	o.Tickets, err = store.Tickets.Group(ctx, s.db.Reader, id)
	return o, err
}

// Orchestrate makes the runs of the tickets that are ready, and ends the orchestration once nothing more can happen. It can be repeated.
func (s *Service) Orchestrate(ctx context.Context, id string) (state contract.OrchestrationState, err error) {
	o, err := s.Orchestration(ctx, id)
	if err != nil || o.Status != automation.Active {
		return contract.OrchestrationState{Status: o.Status, Reason: o.Reason}, err
	}
	if !exhausted(o) {
		if err := s.startReady(ctx, o); err != nil {
			return state, err
		}
	}
	if state = assess(o); state.Status != automation.Active {
		return state, s.endOrchestration(ctx, o, state)
	}
	for _, t := range o.Tickets {
		if t.Status != automation.TicketInProgress {
			continue
		}
		r, err := s.db.Run(ctx, t.RunID)
		if err != nil {
			return state, err
		}
		if r.Starter == automation.OrchestrationWorkflowID(o.ID) && r.Execution == (run.Execution{}) {
			state.Due = append(state.Due, contract.RunInfoOf(r.Log))
		}
	}
	return state, nil
}

// CancelOrchestration ends an orchestration that is still active, and stops its runs.
func (s *Service) CancelOrchestration(ctx context.Context, id string) error {
	o, err := s.Orchestration(ctx, id)
	if err != nil {
		return err
	}
	return s.endOrchestration(ctx, o, contract.OrchestrationState{Status: automation.Cancelled, Reason: "It was cancelled."})
}

func exhausted(o automation.Orchestration) bool {
	return o.SpentMicros >= o.BudgetCents*run.MicrosPerCent
}

// startReady starts the open tickets whose dependencies have delivered, and brings them up to date in o.Tickets.
func (s *Service) startReady(ctx context.Context, o automation.Orchestration) (err error) {
	awaited := map[string]bool{}
	for _, t := range o.Tickets {
		awaited[t.ID] = !t.Delivered
	}
	for i, t := range o.Tickets {
		if err == nil && t.Status == automation.TicketOpen && !slices.ContainsFunc(t.DependsOn, func(id string) bool { return awaited[id] }) {
			o.Tickets[i], err = s.inTicket(ctx, t, func(tx runs.SpaceTx, t *automation.Ticket) error {
				return s.startTicket(ctx, tx, t, automation.OrchestrationWorkflowID(o.ID))
			})
		}
	}
	return err
}

// assess says how an orchestration stands once every ticket that can start has.
func assess(o automation.Orchestration) contract.OrchestrationState {
	var undelivered []string
	for _, t := range o.Tickets {
		if t.Status == automation.TicketInProgress {
			return contract.OrchestrationState{Status: automation.Active}
		}
		if t.Ended() && !t.Delivered {
			undelivered = append(undelivered, t.Title)
		}
	}
	switch {
	case !slices.ContainsFunc(o.Tickets, func(t automation.Ticket) bool { return !t.Delivered }):
		return contract.OrchestrationState{Status: automation.Completed, Reason: "Every ticket has delivered."}
	case exhausted(o):
		return contract.OrchestrationState{Status: automation.BudgetExhausted, Reason: "It has spent its " + run.Dollars(o.BudgetCents*run.MicrosPerCent) + "."}
	}
	return contract.OrchestrationState{Status: automation.Failed, Reason: run.Headline("These did not deliver: "+strings.Join(undelivered, "; "), 1000)}
}

// endOrchestration records the end and cancels the tickets that are left, at once, so that no other end can come between.
func (s *Service) endOrchestration(ctx context.Context, o automation.Orchestration, end contract.OrchestrationState) error {
	return s.db.Write(ctx, func(tx *store.Tx) error {
		if now, err := store.Orchestrations.Lock(ctx, tx, o.ID); err != nil || now.Status != automation.Active {
			return err
		}
		if err := s.cancelTickets(ctx, tx, o.ID); err != nil {
			return err
		}
		if end.Status == automation.Cancelled {
			if err := stopSpenders(ctx, tx, o.ID, "its orchestration"); err != nil {
				return err
			}
		}
		tx.Publish(automation.DomainEvent{
			Type: automation.OrchestrationEnded, WorkspaceID: o.WorkspaceID, RunID: o.RunID, ActingUserID: o.ActingUserID, Text: run.Headline(string(end.Status)+": "+o.Goal, 300),
		})
		o.Status, o.Reason, o.Tickets = end.Status, end.Reason, nil
		return store.Orchestrations.Put(ctx, tx, o)
	})
}

// cancelTickets cancels the tickets of an orchestration or a parent that have not ended, and their children in turn.
func (s *Service) cancelTickets(ctx context.Context, tx *store.Tx, group string) error {
	tickets, err := store.Tickets.Group(ctx, tx.Reader, group)
	for _, t := range tickets {
		if err != nil || t.Ended() {
			continue
		}
		err = runs.LockSpace(ctx, tx, t.SpaceID, func(tx runs.SpaceTx) error {
			t, err := store.Tickets.Lock(ctx, tx.Tx, t.ID)
			if err != nil || t.Ended() {
				return err
			}
			by := Author{Name: "its orchestration", Origin: run.Origin{UserID: t.Origin.UserID}}
			if err := s.changeTicket(ctx, tx, &t, automation.TicketChange{Status: automation.TicketCancelled}, by); err != nil {
				return err
			}
			return s.cancelTickets(ctx, tx.Tx, t.ID)
		})
	}
	return err
}
