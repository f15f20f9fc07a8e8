package server

import (
	"context"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/control/automations"
	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/store"
)

func (s *server) listTickets(ctx context.Context, in *InWorkspace) ([]automation.Ticket, error) {
	return listRecords(ctx, s, store.Tickets, in)
}

func (s *server) getTicket(ctx context.Context, in *OnRecord) (automation.Ticket, error) {
	return findRecord(ctx, s, store.Tickets, in)
}

func (s *server) openTicket(ctx context.Context, in *workspaceWithBody[api.TicketChange]) (automation.Ticket, error) {
	workspace, err := s.authorizeRunRequest(ctx, &in.InWorkspace, in.Body.Place)
	if err != nil {
		return automation.Ticket{}, err
	}
	return s.Intake.OpenTicket(ctx, workspace, in.Body.Place, in.Body.TicketChange, in.user.caller(in.Body.Caller))
}

func (s *server) changeTicket(ctx context.Context, in *recordWithBody[api.TicketChange]) (automation.Ticket, error) {
	ticket, err := findRecord(ctx, s, store.Tickets, &in.OnRecord)
	if err != nil {
		return automation.Ticket{}, err
	}
	author := automations.AuthorOf(in.user.caller(in.Body.Caller))
	return s.Automations.EditTicket(ctx, ticket, in.Body.Remove, in.Body.TicketChange, author)
}
