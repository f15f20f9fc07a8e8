package tools

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/dispatch/dispatch/internal/control/automations"
	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

type completion struct {
	Summary string `json:"summary" jsonschema:"what was achieved, and how you checked it"`
}

func (t toolbox) completeGoal(ctx context.Context, c completion) (string, error) {
	if err := t.Check(ctx); err != nil {
		return "", err
	}
	return "The goal is complete. Change nothing more, and stop.", t.deliver(ctx, func(d *run.Deliverables) error {
		d.GoalResult = cmp.Or(run.Headline(c.Summary, 1000), "Done.")
		return nil
	})
}

// author is read anew, since a human's message resets the count of hops.
func (t toolbox) author(ctx context.Context) (automations.Author, error) {
	r, err := t.db.Run(ctx, t.Run.ID)
	return automations.Author{Name: r.AgentName, Origin: r.Origin(), SpaceID: r.SpaceID}, err
}

func describeTicket(t automation.Ticket) string {
	text := fmt.Sprintf("%s [%s] %s", t.ID, t.Status, t.Title)
	if t.Assignee != "" {
		text += " (" + t.Assignee + ")"
	}
	return text
}

func (t toolbox) createTicket(ctx context.Context, change automation.TicketChange) (string, error) {
	by, err := t.author(ctx)
	space, failure := t.db.Space(ctx, t.Run.SpaceID)
	if err := cmp.Or(err, failure); err != nil {
		return "", err
	}
	place := automations.RequestWithReposOf(space)
	if strings.EqualFold(change.Assignee, t.Run.AgentName) || change.Assignee == t.Run.AgentID {
		place.Choice = t.Run.Choice
	}
	if own, err := store.Tickets.Get(ctx, t.db.Reader, t.Run.TicketID); err == nil && own.WorkspaceID == t.Run.WorkspaceID {
		change.Parent = cmp.Or(change.Parent, own.ID)
	}
	// One run makes one ticket of a text for an assignee, however often it asks.
	id := run.DerivedID(t.Run.ChainID, "ticket", change.Title, change.Body, strings.ToLower(change.Assignee))
	ticket, err := t.Automations.OpenTicket(ctx, id, place, change, by)
	return describeTicket(ticket), err
}

type ticketUpdate struct {
	ID string `json:"id"`
	automation.TicketChange
}

func (t toolbox) updateTicket(ctx context.Context, update ticketUpdate) (string, error) {
	by, err := t.author(ctx)
	if err != nil {
		return "", err
	}
	view, err := t.db.ViewFrom(ctx, t.Run.SpaceID)
	if err != nil {
		return "", err
	}
	ticket, err := store.Tickets.FindVisible(ctx, view, t.Run.WorkspaceID, update.ID)
	if err != nil {
		return "", err
	}
	ticket, err = t.Automations.ChangeTicket(ctx, ticket, update.TicketChange, by)
	if update.Status == automation.TicketDone && ticket.Status == automation.TicketInProgress {
		return "That is your own ticket. It is done once you stop, and your work has been saved.", err
	}
	return describeTicket(ticket), err
}

type ticketQuery struct {
	ID string `json:"id,omitempty" jsonschema:"read this one whole, with its children; leave it out to list the newest"`
}

func (t toolbox) getTickets(ctx context.Context, q ticketQuery) (string, error) {
	view, err := t.db.ViewFrom(ctx, t.Run.SpaceID)
	if err != nil {
		return "", err
	}
	var lines []string
	tickets, err := store.Tickets.List(ctx, t.db.Reader, t.Run.WorkspaceID)
	if q.ID != "" {
		one, failure := store.Tickets.FindVisible(ctx, view, t.Run.WorkspaceID, q.ID)
		if failure != nil {
			return "", failure
		}
		lines = []string{describeTicket(one), one.Body, "Outcome: " + cmp.Or(one.Summary, "none yet"), "Depends on: " + strings.Join(one.DependsOn, ", "), "Children:"}
		tickets, err = store.Tickets.Group(ctx, t.db.Reader, one.ID)
	}
	if err != nil {
		return "", err
	}
	tickets, err = store.Visible(ctx, view, tickets, store.Tickets.Subject)
	for _, ticket := range tickets[:min(len(tickets), 100)] {
		lines = append(lines, "- "+describeTicket(ticket))
	}
	return cmp.Or(strings.Join(lines, "\n"), "There are no tickets."), err
}

func (t toolbox) scheduleFollowUp(ctx context.Context, schedule automation.Schedule) (string, error) {
	by, err := t.author(ctx)
	if err != nil {
		return "", err
	}
	f, err := t.Automations.FollowUp(ctx, automation.FollowUp{
		ID: run.DerivedID(t.Run.ChainID, "follow-up", fmt.Sprint(schedule)), SpaceID: t.Run.SpaceID, AgentID: t.Run.AgentID, Choice: t.Run.Choice, Schedule: schedule,
	}, by)
	return "You will be woken here at " + f.NextAt.Format(time.RFC3339) + ".", err
}
