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
)

const (
	maxDependencies = 200
	maxTicketBytes  = 64 << 10
	// ticketSpacePrefix and a ticket's short id are the name of its space.
	ticketSpacePrefix = "ticket-"
)

// Place is a request for a new space with the repos of an existing one, as their sources now stand.
func Place(space run.Space) run.Request {
	request := run.Request{Workspace: space.WorkspaceID, Repos: slices.Clone(space.Repos)}
	for i := range request.Repos {
		request.Repos[i].IncludeChanges = false
	}
	return request
}

// OpenTicket makes a ticket, once for each id, and starts it if it has an assignee and waits for nothing.
// Its space has the workspace, the repos and the choice of place.
func (s *Service) OpenTicket(ctx context.Context, id string, place run.Request, change automation.TicketChange, by Author) (t automation.Ticket, err error) {
	if strings.TrimSpace(change.Title) == "" {
		return t, run.Invalidf("a ticket needs a title")
	}
	err = s.db.Write(ctx, func(tx *store.Tx) error {
		if t, err = store.Tickets.Get(ctx, tx.Reader, id); !errors.Is(err, store.ErrNotFound) {
			return err
		}
		t = automation.Ticket{ID: id}
		return s.addTicket(ctx, tx, &t, place, change, by)
	})
	return t, err
}

func (s *Service) addTicket(ctx context.Context, tx *store.Tx, t *automation.Ticket, place run.Request, change automation.TicketChange, by Author) error {
	place.Space = ticketSpacePrefix + run.ShortID(t.ID)
	space, err := runs.FindOrAddSpace(ctx, tx, place, runs.SpaceUser{ID: by.Origin.UserID, FromSpaceID: by.SpaceID})
	if err != nil {
		return err
	}
	t.WorkspaceID, t.SpaceID, t.Status, t.Choice, t.CreatedBy, t.CreatedAt = space.WorkspaceID, space.ID, automation.TicketOpen, place.Choice, by.Name, time.Now().UTC()
	return runs.LockSpace(ctx, tx, space.ID, func(tx runs.SpaceTx) error {
		tx.Space.Choice = t.Choice
		return s.changeTicket(ctx, tx, t, change, by)
	})
}

// inTicket runs change with a ticket and its space locked. change writes the ticket back if it has to.
func (s *Service) inTicket(ctx context.Context, t automation.Ticket, change func(runs.SpaceTx, *automation.Ticket) error) (automation.Ticket, error) {
	err := s.runs.InSpace(ctx, t.SpaceID, func(tx runs.SpaceTx) (err error) {
		if t, err = store.Tickets.Lock(ctx, tx.Tx, t.ID); err != nil {
			return err
		}
		return change(tx, &t)
	})
	return t, err
}

// ChangeTicket edits, assigns, ends or reopens a ticket.
func (s *Service) ChangeTicket(ctx context.Context, t automation.Ticket, change automation.TicketChange, by Author) (automation.Ticket, error) {
	return s.inTicket(ctx, t, func(tx runs.SpaceTx, t *automation.Ticket) error { return s.changeTicket(ctx, tx, t, change, by) })
}

func (s *Service) changeTicket(ctx context.Context, tx runs.SpaceTx, t *automation.Ticket, change automation.TicketChange, by Author) (err error) {
	if err := checkChange(change); err != nil {
		return err
	}
	t.Title, t.Body = cmp.Or(run.Headline(change.Title, 200), t.Title), cmp.Or(strings.TrimSpace(change.Body), t.Body)
	if err := link(ctx, tx, t, change); err != nil {
		return err
	}
	reassigned, err := assign(ctx, tx, t, change.Assignee)
	if err != nil {
		return err
	}
	// A new assignee takes up work that is still wanted. Only an explicit status reopens a cancelled or delivered ticket.
	if reassigned && t.Status != automation.TicketCancelled && !t.Delivered {
		change.Status = cmp.Or(change.Status, automation.TicketOpen)
	}
	// Whoever has the last word on a ticket lends it their rights, but cannot lift it out of an orchestration's budget.
	if t.OrchestrationID != "" && t.Origin.Ceiling.BudgetID != "" {
		by.Origin.Ceiling = t.Origin.Ceiling
	}
	if t.Origin, err = s.adopt(ctx, tx.Tx, t.ID, by); err != nil {
		return err
	}
	if err := setStatus(ctx, tx, t, cmp.Or(change.Status, t.Status), by); err != nil {
		return err
	}
	if t.Ended() {
		err = tx.DeleteCallerKey(ctx, t.ID)
	}
	// An orchestration starts its tickets by itself.
	if err := cmp.Or(err, putTicket(ctx, tx, *t, by.Origin.RunID)); err != nil || t.OrchestrationID != "" {
		return err
	}
	return s.startTicket(ctx, tx, t, "")
}

func checkChange(change automation.TicketChange) error {
	if len(change.Title)+len(change.Body) > maxTicketBytes || len(change.DependsOn) > maxDependencies {
		return run.Invalidf("a ticket may have %d KiB of text, and %d dependencies", maxTicketBytes>>10, maxDependencies)
	}
	if !slices.Contains([]automation.TicketStatus{"", automation.TicketOpen, automation.TicketDone, automation.TicketFailed, automation.TicketCancelled}, change.Status) {
		return run.Invalidf("unknown status %q: choose open, done, failed or cancelled", change.Status)
	}
	return nil
}

// assign gives a ticket to the named agent, if one is named. One that takes it from another runs on its own adapter and model.
func assign(ctx context.Context, tx runs.SpaceTx, t *automation.Ticket, name string) (reassigned bool, err error) {
	if name == "" {
		return false, nil
	}
	agent, err := runs.FindAgent(ctx, tx.Reader, t.WorkspaceID, name)
	if err != nil {
		return false, err
	}
	if reassigned = t.AssigneeID != "" && t.AssigneeID != agent.ID; reassigned {
		t.Choice, tx.Space.Choice = run.Choice{}, run.Choice{}
	}
	t.AssigneeID, t.Assignee, tx.Space.AgentID = agent.ID, agent.Name, agent.ID
	return reassigned, nil
}

// setStatus overrules the ticket's run, which is stopped unless it is the one that speaks.
func setStatus(ctx context.Context, tx runs.SpaceTx, t *automation.Ticket, status automation.TicketStatus, by Author) error {
	if t.Status == status {
		return nil
	}
	if status == automation.TicketOpen && t.OrchestrationID != "" {
		if o, err := store.Orchestrations.Get(ctx, tx.Reader, t.OrchestrationID); err != nil || o.Status != automation.Active {
			return cmp.Or(err, run.Invalidf("its orchestration has ended (%s): make a new ticket, or go on with `dispatch run --space %s`", o.Status, tx.Space.Name))
		}
	}
	switch last, err := tx.LastAttempt(ctx, t.RunID); {
	case errors.Is(err, store.ErrNotFound):
	case err != nil:
		return err
	case last.ID == by.Origin.RunID && status == automation.TicketDone:
		return nil // its work is saved only when it ends, and the dependents must start from that
	case last.ID != by.Origin.RunID:
		if err := tx.StopChain(ctx, t.RunID, by.Name); err != nil {
			return err
		}
		t.RunID = "" // so that its end says nothing of the ticket
	}
	if status == automation.TicketOpen {
		t.Status, t.Delivered, t.Summary = status, false, ""
		return nil
	}
	return endTicket(ctx, tx, t, status, status == automation.TicketDone, "Marked "+string(status)+" by "+by.Name+".")
}
