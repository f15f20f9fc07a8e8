package automations

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/temporal/contract"
)

// ticketSpacePrefix, followed by a ticket's short id, is the name of the ticket's space.
const ticketSpacePrefix = "ticket-"

// RequestWithReposOf returns a request for a new space with the same repos as an existing one.
// Uncommitted changes that were carried into the existing space are not carried again.
func RequestWithReposOf(space run.Space) run.Request {
	request := run.Request{Workspace: space.WorkspaceID, Repos: slices.Clone(space.Repos)}
	for i := range request.Repos {
		request.Repos[i].IncludeChanges = false
	}
	return request
}

// OpenTicket makes a ticket, and starts it if it is ready. The ticket gets a space of its own, whose workspace, repos
// and model are those of the request. If a ticket with this id exists, it is returned unchanged.
func (s *Service) OpenTicket(ctx context.Context, id string, request run.Request, change automation.TicketChange, author Author) (automation.Ticket, error) {
	if strings.TrimSpace(change.Title) == "" {
		return automation.Ticket{}, run.Invalidf("a ticket needs a title")
	}
	ticket := automation.Ticket{ID: id}
	err := s.db.Write(ctx, func(tx *store.Tx) error {
		existing, err := store.Tickets.Get(ctx, tx.Reader, id)
		if errors.Is(err, store.ErrNotFound) {
			return s.addTicket(ctx, tx, &ticket, request, change, author)
		}
		ticket = existing
		return err
	})
	return ticket, err
}

// addTicket makes the space of a new ticket from the request, and then stores the ticket with its first change applied.
func (s *Service) addTicket(ctx context.Context, tx *store.Tx, ticket *automation.Ticket, request run.Request, change automation.TicketChange, author Author) error {
	request.Space = ticketSpacePrefix + run.ShortID(ticket.ID)
	space, err := runs.FindOrAddSpace(ctx, tx, request, runs.SpaceUser{ID: author.Origin.UserID, FromSpaceID: author.SpaceID})
	if err != nil {
		return err
	}
	ticket.WorkspaceID = space.WorkspaceID
	ticket.SpaceID = space.ID
	ticket.Status = automation.TicketOpen
	ticket.Choice = request.Choice
	ticket.CreatedBy = author.Name
	ticket.CreatedAt = time.Now().UTC()
	return runs.LockSpace(ctx, tx, space.ID, func(tx runs.SpaceTx) error {
		tx.Space.Choice = ticket.Choice
		return s.changeTicket(ctx, tx, ticket, change, author)
	})
}

// inTicket reads a ticket again with it and its space locked, calls change, and returns the ticket as change left it.
// It does not store the ticket: change must.
func (s *Service) inTicket(ctx context.Context, ticket automation.Ticket, change func(runs.SpaceTx, *automation.Ticket) error) (automation.Ticket, error) {
	err := s.runs.InSpace(ctx, ticket.SpaceID, func(tx runs.SpaceTx) (err error) {
		ticket, err = store.Tickets.Lock(ctx, tx.Tx, ticket.ID)
		if err != nil {
			return err
		}
		return change(tx, &ticket)
	})
	return ticket, err
}

// ChangeTicket edits, assigns, ends or reopens a ticket.
func (s *Service) ChangeTicket(ctx context.Context, ticket automation.Ticket, change automation.TicketChange, author Author) (automation.Ticket, error) {
	return s.inTicket(ctx, ticket, func(tx runs.SpaceTx, locked *automation.Ticket) error {
		return s.changeTicket(ctx, tx, locked, change, author)
	})
}

// changeTicket applies a change to a locked ticket, stores it, and starts it if that made it ready.
func (s *Service) changeTicket(ctx context.Context, tx runs.SpaceTx, ticket *automation.Ticket, change automation.TicketChange, author Author) error {
	if err := change.Validate(); err != nil {
		return err
	}
	ticket.Title = cmp.Or(run.Headline(change.Title, automation.MaxTicketTitle), ticket.Title)
	ticket.Body = cmp.Or(strings.TrimSpace(change.Body), ticket.Body)
	if err := linkTicket(ctx, tx, ticket, change); err != nil {
		return err
	}
	reassigned, err := assignTicket(ctx, tx, ticket, change.Assignee)
	if err != nil {
		return err
	}
	// A new assignee starts again on work that is still wanted. Only an explicit status reopens a cancelled or delivered ticket.
	stillWanted := ticket.Status != automation.TicketCancelled && !ticket.Delivered
	if reassigned && stillWanted && change.Status == "" {
		change.Status = automation.TicketOpen
	}

	// The ticket's runs act for whoever changed it last, with that author's rights and keys.
	// The budget is the exception: no change takes a ticket out of its orchestration's budget.
	if ticket.OrchestrationID != "" && ticket.Origin.Ceiling.BudgetID != "" {
		author.Origin.Ceiling = ticket.Origin.Ceiling
	}
	ticket.Origin, err = s.keepAuthorsKeys(ctx, tx.Tx, ticket.ID, author)
	if err != nil {
		return err
	}

	if change.Status != "" && change.Status != ticket.Status {
		if err := overrideStatus(ctx, tx, ticket, change.Status, author); err != nil {
			return err
		}
	}
	if ticket.Ended() {
		if err := tx.DeleteCallerKey(ctx, ticket.ID); err != nil {
			return err
		}
	}
	if err := saveTicket(ctx, tx, *ticket, author.Origin.RunID); err != nil {
		return err
	}
	if ticket.OrchestrationID != "" { // the orchestration's workflow starts its tickets
		return nil
	}
	return s.startIfReady(ctx, tx, ticket, "")
}

// assignTicket gives a ticket to the named agent, if a name is given, and reports whether another agent had it before.
// The adapter and model that were chosen for that other agent are dropped, so the new one uses its own.
func assignTicket(ctx context.Context, tx runs.SpaceTx, ticket *automation.Ticket, name string) (reassigned bool, err error) {
	if name == "" {
		return false, nil
	}
	agent, err := runs.FindAgent(ctx, tx.Reader, ticket.WorkspaceID, name)
	if err != nil {
		return false, err
	}
	reassigned = ticket.AssigneeID != "" && ticket.AssigneeID != agent.ID
	if reassigned {
		ticket.Choice = run.Choice{}
		tx.Space.Choice = run.Choice{}
	}
	ticket.AssigneeID = agent.ID
	ticket.Assignee = agent.Name
	tx.Space.AgentID = agent.ID
	return reassigned, nil
}

// overrideStatus gives a ticket the status that an author asks for, in place of the one that its run would give it.
// That run is stopped, unless it is the author.
func overrideStatus(ctx context.Context, tx runs.SpaceTx, ticket *automation.Ticket, status automation.TicketStatus, author Author) error {
	if status == automation.TicketOpen && ticket.OrchestrationID != "" {
		orchestration, err := store.Orchestrations.Get(ctx, tx.Reader, ticket.OrchestrationID)
		if err != nil {
			return err
		}
		if orchestration.Status != automation.Active {
			return run.Invalidf("its orchestration has ended (%s): make a new ticket, or go on with `dispatch run --space %s`", orchestration.Status, tx.Space.Name)
		}
	}

	current, err := tx.LastAttempt(ctx, ticket.RunID)
	switch {
	case errors.Is(err, store.ErrNotFound): // the ticket has no run
	case err != nil:
		return err
	case current.ID != author.Origin.RunID:
		if err := tx.StopChain(ctx, ticket.RunID, author.Name); err != nil {
			return err
		}
		// With the link cut, the end of the stopped run will not change the ticket again.
		ticket.RunID = ""
	case status == automation.TicketDone:
		// The ticket's own agent says that it is done. Its work is saved only when its run ends, and dependent
		// tickets must start from that work, so the ticket stays in progress until then.
		return nil
	}

	if status == automation.TicketOpen {
		ticket.Status = automation.TicketOpen
		ticket.Delivered = false
		ticket.Summary = ""
		return nil
	}
	delivered := status == automation.TicketDone
	return endTicket(ctx, tx, ticket, status, delivered, "Marked "+string(status)+" by "+author.Name+".")
}

// saveTicket stores a locked ticket and publishes the change. causeRunID is the run that caused the change, if one did.
func saveTicket(ctx context.Context, tx runs.SpaceTx, ticket automation.Ticket, causeRunID string) error {
	tx.Publish(automation.DomainEvent{
		Type:         automation.TicketChanged,
		WorkspaceID:  ticket.WorkspaceID,
		AgentName:    ticket.Assignee,
		SpaceID:      ticket.SpaceID,
		TicketID:     ticket.ID,
		RunID:        causeRunID,
		ActingUserID: ticket.Origin.UserID,
		Text:         string(ticket.Status) + ": " + ticket.Title,
	})
	// A ticket that has ended, or is open again, may give its orchestration something to start.
	if ticket.OrchestrationID != "" && ticket.Status != automation.TicketInProgress {
		signal := store.OutboxMessage{
			Kind:       store.SignalWorkflow,
			WorkflowID: automation.OrchestrationWorkflowID(ticket.OrchestrationID),
			Name:       contract.SignalTicketEnded,
		}
		if err := store.EnqueueWithInput(ctx, tx.Tx, signal, ticket.ID); err != nil {
			return err
		}
	}
	return store.Tickets.Put(ctx, tx.Tx, ticket)
}
