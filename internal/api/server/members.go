package server

import (
	"cmp"
	"crypto/rand"
	"errors"
	"net/http"
	"strings"

	"github.com/google/uuid"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/core/directive"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
	"github.com/dispatch/dispatch/internal/store"
)

func (s *server) members(r *http.Request) ([]api.Member, error) {
	members, err := s.DB.Members(r.Context())
	listed := make([]api.Member, len(members))
	for i, m := range members {
		listed[i] = api.Member{Name: m.Name, FullName: m.FullName, Email: m.Email}
		for _, id := range m.WorkspaceIDs {
			workspace, failure := s.DB.Workspace(r.Context(), id)
			listed[i].Workspaces, err = append(listed[i].Workspaces, workspace.Name), cmp.Or(err, failure)
		}
	}
	return listed, err
}

// putMember adds a member, or changes what is given of one. It returns the token if it made one.
func (s *server) putMember(r *http.Request, in api.Member) (token string, err error) {
	ctx := r.Context()
	if !directive.Mentionable(in.Name) || strings.EqualFold(in.Name, run.Owner) {
		return "", run.Invalidf("%q cannot be a member's name: use letters, digits and dashes, and not %q", in.Name, run.Owner)
	}
	m, err := s.DB.Member(ctx, in.Name)
	if errors.Is(err, store.ErrNotFound) {
		m, err, in.NewToken = team.Member{ID: uuid.NewString(), Name: in.Name}, nil, true
	}
	if m.FullName, m.Email = cmp.Or(in.FullName, m.FullName), cmp.Or(in.Email, m.Email); err == nil && m.Email != "" && m.CoAuthor() == nil {
		err = run.Invalidf("a name and an email address cannot hold angle brackets or line breaks")
	}
	if len(in.Workspaces) > 0 {
		m.WorkspaceIDs = nil
	} else if len(m.WorkspaceIDs) == 0 {
		in.Workspaces = []string{store.DefaultWorkspace}
	}
	for _, name := range in.Workspaces {
		p, failure := s.locate(ctx, api.Scope{Workspace: name})
		m.WorkspaceIDs, err = append(m.WorkspaceIDs, p.workspace.ID), cmp.Or(err, failure)
	}
	if err != nil {
		return "", err
	}
	if in.NewToken {
		token = "dispatch-member-" + rand.Text()
	}
	return token, s.DB.Write(ctx, func(tx *store.Tx) error { return tx.PutMember(ctx, m, token) })
}

func (s *server) deleteMember(r *http.Request) (team.Member, error) {
	m, err := s.DB.Member(r.Context(), r.PathValue("name"))
	if err != nil {
		return m, err
	}
	return m, s.DB.Write(r.Context(), func(tx *store.Tx) error { return tx.DeleteMember(r.Context(), m.ID) })
}

func (s *server) viewer(r *http.Request) (api.Viewer, error) {
	a := who(r.Context())
	_, unreachable := s.temporalOrigin(r)
	viewer := api.Viewer{Name: a.Name, TemporalUI: unreachable == nil}
	workspaces, err := s.DB.Workspaces(r.Context())
	home, missing := s.locate(r.Context(), api.Scope{})
	for _, workspace := range workspaces {
		if !a.sees(workspace.ID) {
			continue
		}
		seen := api.ViewerWorkspace{ID: workspace.ID, Name: workspace.Name, Default: workspace.ID == home.workspace.ID}
		for _, skill := range workspace.Skills {
			seen.Skills = append(seen.Skills, team.Skill{Name: skill.Name, Description: skill.Description})
		}
		viewer.Workspaces = append(viewer.Workspaces, seen)
	}
	return viewer, errors.Join(err, missing)
}
