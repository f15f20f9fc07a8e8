package control

import (
	"testing"

	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/run"
)

func TestANewAssigneeReopensNoTicketThatIsCancelledOrDelivered(t *testing.T) {
	for _, status := range []automation.TicketStatus{automation.TicketCancelled, automation.TicketDone} {
		r := newTeam(t)
		ticket := r.ticket(automation.TicketChange{Assignee: "Dev", Status: status})
		must(r.change(ticket, automation.TicketChange{Assignee: "Pal"}))
		r.expectTicket(ticket, status)
		r.expectIdle()
		must(r.change(ticket, automation.TicketChange{Status: automation.TicketOpen}))
		r.expectTicket(ticket, automation.TicketInProgress)
	}
}

func TestAFailedTicketFollowsALaterDeliveryInItsSpace(t *testing.T) {
	r, ctx := newTeam(t), t.Context()
	ticket := r.ticket(automation.TicketChange{Assignee: "Dev"})
	dependent := r.ticket(automation.TicketChange{Assignee: "Pal", DependsOn: []string{ticket.ID}})
	work := func(ticket automation.Ticket, failure *run.Failure) {
		r.finish(must(r.Accept(ctx, run.Request{Space: ticket.SpaceID, Prompt: "Try again"}, ada)).ID, failure)
	}
	r.finish(ticket.RunID, broken)
	work(ticket, broken)
	r.expectTicket(ticket, automation.TicketFailed)
	work(ticket, nil)
	r.expectTicket(ticket, automation.TicketDone)
	r.check(r.Automations.AfterTicket(ctx, ticket.ID))
	r.expectTicket(dependent, automation.TicketInProgress)

	cancelled := r.ticket(automation.TicketChange{Status: automation.TicketCancelled})
	work(cancelled, nil)
	r.expectTicket(cancelled, automation.TicketCancelled)
}
