package server

import (
	"context"

	"github.com/google/uuid"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/control/automations"
	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

func (s *server) listFollowUps(ctx context.Context, in *InWorkspace) ([]automation.FollowUp, error) {
	return listRecords(ctx, s, store.FollowUps, in)
}

type addFollowUpInput struct {
	InScope
	Body api.FollowUp
}

func (s *server) addFollowUp(ctx context.Context, in *addFollowUpInput) (automation.FollowUp, error) {
	scope, err := s.findScope(ctx, in.user, in.scope())
	if err != nil {
		return automation.FollowUp{}, err
	}
	if scope.Space.ID == "" {
		return automation.FollowUp{}, run.Invalidf("a follow-up happens in a space: name one with --space")
	}
	followUp := automation.FollowUp{ID: uuid.NewString(), SpaceID: scope.Space.ID, AgentID: scope.Agent.ID, Schedule: in.Body.Schedule, NewSpace: in.Body.NewSpace}
	author := automations.AuthorOf(in.user.caller(in.Body.Caller))
	return s.Automations.FollowUp(ctx, followUp, author)
}

func (s *server) cancelFollowUp(ctx context.Context, in *OnRecord) (automation.FollowUp, error) {
	followUp, err := findRecord(ctx, s, store.FollowUps, in)
	if err != nil {
		return automation.FollowUp{}, err
	}
	return followUp, s.Automations.CancelFollowUp(ctx, followUp.ID)
}
