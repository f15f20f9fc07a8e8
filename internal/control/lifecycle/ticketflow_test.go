package lifecycle

import (
	"testing"

	"github.com/dispatch/dispatch/internal/core/run"
)

func TestANewAssigneeReopensNoTicketThatIsCancelledOrDelivered(t *testing.T) {
	for _, status := range []run.TicketStatus{run.TicketCancelled, run.TicketDone} {
		r := newTeam(t)
		ticket := r.ticket(run.TicketChange{Assignee: "Dev", Status: status})
		must(r.change(ticket, run.TicketChange{Assignee: "Pal"}))
		r.expectTicket(ticket, status)
		r.expectIdle()
		must(r.change(ticket, run.TicketChange{Status: run.TicketOpen}))
		r.expectTicket(ticket, run.TicketInProgress)
	}
}

func TestAFailedTicketFollowsALaterDeliveryInItsSpace(t *testing.T) {
	r, ctx := newTeam(t), t.Context()
	ticket := r.ticket(run.TicketChange{Assignee: "Dev"})
	dependent := r.ticket(run.TicketChange{Assignee: "Pal", DependsOn: []string{ticket.ID}})
	work := func(ticket run.Ticket, failure *run.Failure) {
		r.finish(must(r.Accept(ctx, run.Request{Space: ticket.SpaceID, Prompt: "Try again"}, ada)).ID, failure)
	}
	r.finish(ticket.RunID, broken)
	work(ticket, broken)
	r.expectTicket(ticket, run.TicketFailed)
	work(ticket, nil)
	r.expectTicket(ticket, run.TicketDone)
	r.check(r.AfterTicket(ctx, ticket.ID))
	r.expectTicket(dependent, run.TicketInProgress)

	cancelled := r.ticket(run.TicketChange{Status: run.TicketCancelled})
	work(cancelled, nil)
	r.expectTicket(cancelled, run.TicketCancelled)
}
