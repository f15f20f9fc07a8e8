package server

import (
	"context"

	"github.com/dispatch/dispatch/internal/core/automation"
)

func (s *server) listTriggers(ctx context.Context, in *InWorkspace) ([]automation.Trigger, error) {
	workspace, err := s.findWorkspace(ctx, in.user, in.Workspace)
	if err != nil {
		return nil, err
	}
	return s.Automations.Triggers(ctx, workspace.ID)
}

// putTrigger responds with the secret that signs the trigger's webhook, if it has one.
func (s *server) putTrigger(ctx context.Context, in *workspaceWithBody[automation.Trigger]) (string, error) {
	workspace, err := s.findWorkspace(ctx, in.user, in.Workspace)
	if err != nil {
		return "", err
	}
	trigger := in.Body
	trigger.WorkspaceID = workspace.ID
	return s.Automations.PutTrigger(ctx, trigger)
}

type deleteTriggerInput struct {
	InWorkspace
	Name string `path:"name" doc:"A trigger's name."`
}

// deleteTrigger responds with the trigger's name.
func (s *server) deleteTrigger(ctx context.Context, in *deleteTriggerInput) (string, error) {
	workspace, err := s.findWorkspace(ctx, in.user, in.Workspace)
	if err != nil {
		return "", err
	}
	return s.Automations.DeleteTrigger(ctx, workspace.ID, in.Name)
}
