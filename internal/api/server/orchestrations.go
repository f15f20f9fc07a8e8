package server

import (
	"context"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/store"
)

func (s *server) approveProposal(ctx context.Context, in *runWithBody[api.Caller]) (automation.Orchestration, error) {
	proposer, err := s.findRun(ctx, in.user, in.Run)
	if err != nil {
		return automation.Orchestration{}, err
	}
	return s.Automations.ApproveProposal(ctx, proposer, in.user.caller(in.Body))
}

func (s *server) listOrchestrations(ctx context.Context, in *InWorkspace) ([]automation.Orchestration, error) {
	return listRecords(ctx, s, store.Orchestrations, in)
}

func (s *server) getOrchestration(ctx context.Context, in *OnRecord) (automation.Orchestration, error) {
	found, err := findRecord(ctx, s, store.Orchestrations, in)
	if err != nil {
		return automation.Orchestration{}, err
	}
	return s.Automations.VisibleOrchestration(ctx, s.view(in.user), found.ID)
}

func (s *server) cancelOrchestration(ctx context.Context, in *OnRecord) (automation.Orchestration, error) {
	found, err := findRecord(ctx, s, store.Orchestrations, in)
	if err != nil {
		return automation.Orchestration{}, err
	}
	if err := s.Automations.CancelOrchestration(ctx, found.ID); err != nil {
		return automation.Orchestration{}, err
	}
	return s.Automations.VisibleOrchestration(ctx, s.view(in.user), found.ID)
}
