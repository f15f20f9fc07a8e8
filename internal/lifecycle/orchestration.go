package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dispatch/dispatch/internal/run"
	"github.com/dispatch/dispatch/internal/step"
	"github.com/dispatch/dispatch/internal/store"
)

// Place is a request for a new space with the repos of an existing one, as their sources now stand.
func Place(space run.Space) run.Request {
	request := run.Request{Workspace: space.WorkspaceID, Repos: slices.Clone(space.Repos)}
	for i := range request.Repos {
		request.Repos[i].IncludeChanges = false
	}
	return request
}

// ApproveProposal turns a chain's proposal into tickets that share its budget, and has their workflow started.
func (s *Service) ApproveProposal(ctx context.Context, r run.Run, caller Caller) (o run.Orchestration, err error) {
	_, err = s.inChain(ctx, r, func(tx locked, last run.Run) (run.Run, error) {
		switch id := run.ShortID(last.ID); {
		case last.Proposal == nil || !last.Closed():
			return last, run.Invalidf("run %s has not ended with a proposal: `dispatch run --mode orchestrate` makes one", id)
		case last.ApprovedAs != "":
			return last, run.Invalidf("the proposal of run %s was already approved: see `dispatch orchestration show %s`", id, run.ShortID(last.ApprovedAs))
		}
		o = run.Orchestration{
			ID: run.DerivedID(last.ID, "orchestration"), WorkspaceID: last.WorkspaceID, RunID: last.ID, Goal: last.Proposal.Goal,
			BudgetCents: last.Proposal.BudgetCents, Status: run.Active, ActingUserID: caller.UserID, CreatedAt: time.Now().UTC(),
		}
		errand := store.Errand{
			Kind: store.BeginWorkflow, WorkflowID: run.OrchestrationWorkflowID(o.ID), Name: step.OrchestrationWorkflow, Summary: step.Markdown(run.Headline(o.Goal, 140)),
		}
		if err := s.addTickets(ctx, tx, o, last, caller.Author()); err != nil {
			return last, err
		}
		last.ApprovedAs = o.ID
		return last, errors.Join(store.Orchestrations.Put(ctx, tx.Tx, o), store.Send(ctx, tx.Tx, errand, o.ID), tx.PutRun(ctx, last))
	})
	return o, err
}

// addTickets gives each ticket to the agent that has its role's name, as a name or a role, or else to the one who proposed it.
func (s *Service) addTickets(ctx context.Context, tx locked, o run.Orchestration, proposer run.Run, by Author) error {
	agents, err := Team(ctx, tx.Reader, o.WorkspaceID)
	if err != nil {
		return err
	}
	by.Origin.Ceiling = run.Ceiling{Pot: o.ID, AllowanceMicros: o.BudgetCents * run.MicrosPerCent}
	for _, proposed := range proposer.Proposal.Tickets {
		t, place := run.Ticket{ID: run.DerivedID(o.ID, proposed.ID), OrchestrationID: o.ID}, Place(*tx.space)
		for _, id := range proposed.DependsOn {
			t.DependsOn = append(t.DependsOn, run.DerivedID(o.ID, id))
		}
		change := run.TicketChange{
			Title: proposed.Title, Assignee: proposer.AgentID,
			Body: strings.TrimSpace(fmt.Sprintf("%s\n\nYour role is %s. This is one part of a larger goal: %s", proposed.Detail, proposed.Role, o.Goal)),
		}
		if i := slices.IndexFunc(agents, func(a run.Agent) bool {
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

// Orchestration reads an orchestration with its tickets and its spend.
func (s *Service) Orchestration(ctx context.Context, id string) (o run.Orchestration, err error) {
	if o, err = store.Orchestrations.Get(ctx, s.DB.Reader, id); err != nil {
		return o, err
	}
	if o.SpentMicros, err = s.DB.PotSpent(ctx, id); err != nil {
		return o, err
	}
	o.Tickets, err = store.Tickets.Group(ctx, s.DB.Reader, id)
	return o, err
}

// Orchestrate makes the runs of the tickets that are ready, and ends the orchestration once nothing more can happen. It can be repeated.
func (s *Service) Orchestrate(ctx context.Context, order step.OrchestrationOrder) (state step.OrchestrationState, err error) {
	o, err := s.Orchestration(ctx, order.ID)
	if err != nil || o.Status != run.Active {
		return step.OrchestrationState{Status: o.Status, Reason: o.Reason}, err
	}
	spent := o.SpentMicros >= o.BudgetCents*run.MicrosPerCent
	var working bool
	var undelivered []string
	for i, t := range o.Tickets {
		if t.Status == run.TicketOpen && !spent && !order.Cancel {
			t, err = s.inTicket(ctx, t, func(tx locked, t *run.Ticket) error {
				return s.startTicket(ctx, tx, t, run.OrchestrationWorkflowID(o.ID))
			})
		}
		if err == nil && t.Status == run.TicketInProgress {
			var r run.Run
			if r, err = s.DB.Run(ctx, t.RunID); r.Starter == run.OrchestrationWorkflowID(o.ID) && r.Execution == (run.Execution{}) {
				state.Due = append(state.Due, step.CardOf(r.Log))
			}
		}
		if err != nil {
			return state, err
		}
		if o.Tickets[i], working = t, working || t.Status == run.TicketInProgress; !t.Delivered && t.Ended() {
			undelivered = append(undelivered, t.Title)
		}
	}
	switch {
	case order.Cancel:
		state = step.OrchestrationState{Status: run.Cancelled, Reason: "It was cancelled."}
	case working:
		state.Status = run.Active
		return state, nil
	case !slices.ContainsFunc(o.Tickets, func(t run.Ticket) bool { return !t.Delivered }):
		state.Status, state.Reason = run.Achieved, "Every ticket has delivered."
	case spent:
		state.Status, state.Reason = run.BudgetExhausted, "It has spent its "+run.Dollars(o.BudgetCents*run.MicrosPerCent)+"."
	default:
		state.Status, state.Reason = run.GivenUp, run.Headline("These did not deliver: "+strings.Join(undelivered, "; "), 1000)
	}
	return state, s.endOrchestration(ctx, o, state)
}

// endOrchestration records the end and cancels the tickets that are left, at once, so that no other end can come between.
func (s *Service) endOrchestration(ctx context.Context, o run.Orchestration, end step.OrchestrationState) error {
	return s.DB.Write(ctx, func(tx *store.Tx) error {
		if now, err := store.Orchestrations.Lock(ctx, tx, o.ID); err != nil || now.Status != run.Active {
			return err
		}
		if err := s.cancelTickets(ctx, tx, o.ID); err != nil {
			return err
		}
		tx.Publish(run.Notice{
			Type: run.OrchestrationEnded, WorkspaceID: o.WorkspaceID, RunID: o.RunID, ActingUserID: o.ActingUserID, Text: run.Headline(string(end.Status)+": "+o.Goal, 300),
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
		err = lock(ctx, tx, t.SpaceID, func(tx locked) error {
			t, err := store.Tickets.Lock(ctx, tx.Tx, t.ID)
			if err != nil || t.Ended() {
				return err
			}
			by := Author{Name: "its orchestration", Origin: run.Origin{UserID: t.Origin.UserID}}
			if err := s.changeTicket(ctx, tx, &t, run.TicketChange{Status: run.TicketCancelled}, by); err != nil {
				return err
			}
			return s.cancelTickets(ctx, tx.Tx, t.ID)
		})
	}
	return err
}
