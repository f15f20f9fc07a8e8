package server

import (
	"cmp"
	"net/http"

	"github.com/google/uuid"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/control/automations"
	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

func (s *server) openTicket(r *http.Request, in api.TicketChange) (automation.Ticket, error) {
	in.Place.Prompt = "none"
	place, err := s.vet(r, in.Place)
	if err := cmp.Or(err, place.Validate()); err != nil {
		return automation.Ticket{}, err
	}
	t, err := s.Automations.OpenTicket(r.Context(), uuid.NewString(), place, in.TicketChange, automations.AuthorOf(caller(r, in.Caller)))
	return t, s.capture(r, t.SpaceID, err)
}

func (s *server) ticket(_ *http.Request, t automation.Ticket, _ noBody) (automation.Ticket, error) {
	return t, nil
}

func (s *server) changeTicket(r *http.Request, t automation.Ticket, in api.TicketChange) (automation.Ticket, error) {
	return s.Automations.ChangeTicket(r.Context(), t, in.TicketChange, automations.AuthorOf(caller(r, in.Caller)))
}

func (s *server) approveProposal(r *http.Request, found run.Run) (automation.Orchestration, error) {
	return withBody(func(r *http.Request, in api.Caller) (automation.Orchestration, error) {
		return s.Automations.ApproveProposal(r.Context(), found, caller(r, in))
	})(r)
}

func (s *server) orchestration(r *http.Request, o automation.Orchestration, _ noBody) (automation.Orchestration, error) {
	o, err := s.Automations.Orchestration(r.Context(), o.ID)
	if err != nil {
		return o, err
	}
	o.Tickets, err = store.Visible(r.Context(), s.view(r.Context()), o.Tickets, store.Tickets.Subject)
	return o, err
}

func (s *server) cancelOrchestration(r *http.Request, o automation.Orchestration, _ noBody) (automation.Orchestration, error) {
	if err := s.Automations.CancelOrchestration(r.Context(), o.ID); err != nil {
		return o, err
	}
	return s.orchestration(r, o, noBody{})
}
