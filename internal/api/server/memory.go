package server

import (
	"context"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/core/team"
)

type listMemoriesInput struct {
	InWorkspace
	Query string `query:"query" doc:"Words to search for."`
}

func (s *server) listMemories(ctx context.Context, in *listMemoriesInput) ([]team.Memory, error) {
	workspace, err := s.findWorkspace(ctx, in.user, in.Workspace)
	if err != nil {
		return nil, err
	}
	return s.Recall.ListMemories(ctx, s.view(in.user), workspace.ID, in.Query)
}

func (s *server) addMemory(ctx context.Context, in *workspaceWithBody[api.Message]) (team.Memory, error) {
	workspace, err := s.findWorkspace(ctx, in.user, in.Workspace)
	if err != nil {
		return team.Memory{}, err
	}
	return s.Recall.AddMemory(ctx, workspace.ID, in.user.Name, in.Body.Text)
}

func (s *server) deleteMemory(ctx context.Context, in *OnRecord) (team.Memory, error) {
	workspace, err := s.findWorkspace(ctx, in.user, in.Workspace)
	if err != nil {
		return team.Memory{}, err
	}
	return s.Recall.DeleteMemory(ctx, workspace.ID, in.user.ID, in.ID)
}
