package server

import (
	"context"
	"net/http"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/lifecycle"
	"github.com/dispatch/dispatch/internal/run"
	"github.com/dispatch/dispatch/internal/store"
)

func scope(r *http.Request) api.Scope {
	return api.Scope{Workspace: r.FormValue("workspace"), Agent: r.FormValue("agent"), Space: r.FormValue("space")}
}

// place is what a Scope names. What it leaves out is zero.
type place struct {
	workspace run.Workspace
	agent     run.Agent
	space     run.Space
}

func (s *server) locate(ctx context.Context, scope api.Scope) (p place, err error) {
	p.workspace, err = lifecycle.FindWorkspace(ctx, s.DB.Reader, scope.Workspace)
	if err == nil && scope.Agent != "" {
		p.agent, err = lifecycle.FindAgent(ctx, s.DB.Reader, p.workspace.ID, scope.Agent)
	}
	if err == nil && scope.Space != "" {
		p.space, err = lifecycle.FindSpace(ctx, s.DB.Reader, p.workspace.ID, scope.Space)
	}
	return p, err
}

func (s *server) spaces(r *http.Request) ([]run.Space, error) {
	const limit = 1000
	p, err := s.locate(r.Context(), scope(r))
	if err != nil {
		return nil, err
	}
	return s.DB.Spaces(r.Context(), p.workspace.ID, r.FormValue("repo"), limit)
}

func (s *server) space(r *http.Request) (run.Space, error) {
	p, err := s.locate(r.Context(), api.Scope{Workspace: r.FormValue("workspace"), Space: r.PathValue("space")})
	return p.space, err
}

// localSpace is a space whose files, if it has any, are on this host.
func (s *server) localSpace(r *http.Request) (run.Space, error) {
	space, err := s.space(r)
	if err == nil && space.Host != "" && space.Host != s.Runner.Host {
		err = run.Invalidf("the space %s is on the host %s: ask the server there", space.Name, space.Host)
	}
	return space, err
}

func (s *server) deleteSpace(r *http.Request) (run.Space, error) {
	space, err := s.localSpace(r)
	if err == nil && r.FormValue("force") != "true" {
		err = s.ensureSaved(r.Context(), space)
	}
	if err != nil {
		return space, err
	}
	return space, s.Runs.DeleteSpace(r.Context(), space.ID, func() error { return s.Runner.Trees.Remove(space.ID) })
}

// ensureSaved saves an idle space again if the last save there failed.
func (s *server) ensureSaved(ctx context.Context, space run.Space) error {
	runs, err := s.DB.Runs(ctx, store.RunFilter{SpaceID: space.ID, Limit: 1000})
	for _, last := range runs {
		if !last.Closed() || (last.Host != "" && last.SaveError == "") {
			break
		}
		if last.Host == "" {
			continue
		}
		if err := s.Runner.Save(ctx, last); err != nil {
			return err
		}
		if last, err = s.DB.Run(ctx, last.ID); err == nil && last.SaveError != "" {
			err = run.Invalidf("the space %s holds work that cannot be saved (%s): mend that, or give the work up with --force", space.Name, last.SaveError)
		}
		break
	}
	return err
}
