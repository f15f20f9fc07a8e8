package server

import (
	"context"
	"net/http"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
	"github.com/dispatch/dispatch/internal/store"
)

func scope(r *http.Request) api.Scope {
	query := r.URL.Query()
	return api.Scope{Workspace: query.Get("workspace"), Agent: query.Get("agent"), Space: query.Get("space")}
}

// place is what a Scope names. What it leaves out is zero.
type place struct {
	workspace team.Workspace
	agent     team.Agent
	space     run.Space
}

// locate is the one way from a name to a workspace, so it is where a member is kept to their own, and out of private spaces.
func (s *server) locate(ctx context.Context, scope api.Scope) (p place, err error) {
	a := who(ctx)
	if scope.Workspace == "" && len(a.WorkspaceIDs) > 0 {
		scope.Workspace = a.WorkspaceIDs[0]
	}
	if p.workspace, err = runs.FindWorkspace(ctx, s.DB.Reader, scope.Workspace); err == nil && !a.sees(p.workspace.ID) {
		return place{}, hidden("workspace", scope.Workspace)
	}
	if err == nil && scope.Agent != "" {
		p.agent, err = runs.FindAgent(ctx, s.DB.Reader, p.workspace.ID, scope.Agent)
	}
	if err == nil && scope.Space != "" {
		p.space, err = runs.FindSpace(ctx, s.DB.Reader, p.workspace.ID, scope.Space)
		if err == nil && !p.space.VisibleTo(a.ID) {
			return place{}, hidden("space", scope.Space)
		}
	}
	return p, err
}

// inScope answers for the place that the query's workspace, agent and space name.
func inScope[Out any](s *server, do func(*http.Request, place) (Out, error)) route {
	return reply(func(r *http.Request) (out Out, err error) {
		p, err := s.locate(r.Context(), scope(r))
		if err != nil {
			return out, err
		}
		return do(r, p)
	}).does("", "workspace")
}

// inScopeWith is inScope for a request with a body.
func inScopeWith[In, Out any](s *server, do func(*http.Request, place, In) (Out, error)) route {
	return taking[In](inScope(s, func(r *http.Request, p place) (Out, error) {
		return withBody(func(r *http.Request, in In) (Out, error) { return do(r, p, in) })(r)
	}))
}

// all answers with a table's records in the query's workspace.
func all[T any](s *server, table store.Table[T]) route {
	return inScope(s, func(r *http.Request, p place) ([]T, error) {
		return table.ListVisible(r.Context(), s.view(r.Context()), p.workspace.ID)
	})
}

// one answers for the record of the query's workspace that the path's id names.
func one[T, In, Out any](s *server, table store.Table[T], do func(*http.Request, T, In) (Out, error)) route {
	return inScopeWith(s, func(r *http.Request, p place, in In) (out Out, err error) {
		record, err := table.FindVisible(r.Context(), s.view(r.Context()), p.workspace.ID, r.PathValue("id"))
		if err != nil {
			return out, err
		}
		return do(r, record, in)
	})
}

type noBody struct{}
