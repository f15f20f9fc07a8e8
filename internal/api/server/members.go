package server

import (
	"context"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/control/roster"
	"github.com/dispatch/dispatch/internal/core/team"
)

func (s *server) listMembers(ctx context.Context, _ *Request) ([]api.Member, error) {
	members, err := roster.Members(ctx, s.DB.Reader)
	if err != nil {
		return nil, err
	}
	listed := make([]api.Member, len(members))
	for i, member := range members {
		listed[i] = api.Member{Name: member.Name, FullName: member.FullName, Email: member.Email, Workspaces: member.WorkspaceNames}
	}
	return listed, nil
}

// putMember responds with the member's token if it made a new one, and otherwise with an empty string.
func (s *server) putMember(ctx context.Context, in *withBody[api.Member]) (string, error) {
	change := roster.MemberChange{Name: in.Body.Name, FullName: in.Body.FullName, Email: in.Body.Email, NewToken: in.Body.NewToken}
	for _, name := range in.Body.Workspaces {
		workspace, err := s.findWorkspace(ctx, in.user, name)
		if err != nil {
			return "", err
		}
		change.WorkspaceIDs = append(change.WorkspaceIDs, workspace.ID)
	}
	return roster.PutMember(ctx, s.DB, change)
}

func (s *server) deleteMember(ctx context.Context, in *OnName) (team.Member, error) {
	return roster.DeleteMember(ctx, s.DB, in.Name)
}

func (s *server) getViewer(ctx context.Context, in *Request) (api.Viewer, error) {
	workspaces, err := s.DB.Workspaces(ctx)
	if err != nil {
		return api.Viewer{}, err
	}
	defaultWorkspace, err := s.findWorkspace(ctx, in.user, "")
	if err != nil {
		return api.Viewer{}, err
	}
	_, errTemporalUI := s.temporalOrigin(in)
	viewer := api.Viewer{Name: in.user.Name, Owner: in.user.isOwner(), TemporalUI: errTemporalUI == nil}
	for _, workspace := range workspaces {
		if !in.user.seesWorkspace(workspace.ID) {
			continue
		}
		listed := api.ViewerWorkspace{ID: workspace.ID, Name: workspace.Name, Default: workspace.ID == defaultWorkspace.ID}
		for _, skill := range workspace.Skills {
			listed.Skills = append(listed.Skills, team.Skill{Name: skill.Name, Description: skill.Description})
		}
		viewer.Workspaces = append(viewer.Workspaces, listed)
	}
	return viewer, nil
}
