package server

import (
	"cmp"
	"context"
	"errors"
	"net/http"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/run"
)

func (s *server) spaces(r *http.Request, p place) ([]run.Space, error) {
	repo := r.FormValue("repo")
	if sources, err := runs.Sources(p.workspace, run.Request{Repos: []run.Source{{Location: repo}}}); err == nil {
		repo = sources[0].Location
	}
	return s.DB.Spaces(r.Context(), p.workspace.ID, who(r.Context()).ID, repo, 1000)
}

func (s *server) repos(_ *http.Request, p place) ([]string, error) {
	names := []string{}
	for _, linked := range p.workspace.Repos {
		names = append(names, linked.Name)
	}
	return names, nil
}

// refresh makes a space's worktrees anew from their sources, and returns what the conversation is told.
func (s *server) refresh(r *http.Request) (report string, err error) {
	ctx := r.Context()
	space, err := s.localSpace(r)
	if err != nil || space.Host == "" {
		return "", err
	}
	// What can be saved still is, with force too.
	if err := s.ensureSaved(ctx, space); err != nil && r.FormValue("force") != "true" {
		return "", err
	}
	err = s.Runs.Hold(ctx, space.ID, user(r), func() (string, error) {
		report, err = s.Spaces.Refresh(ctx, space, who(ctx).ID)
		return report, err
	})
	return report, err
}

func (s *server) space(r *http.Request) (run.Space, error) {
	p, err := s.locate(r.Context(), api.Scope{Workspace: r.FormValue("workspace"), Space: r.PathValue("space")})
	return p.space, err
}

// localSpace is a space whose files, if it has any, are on this host.
func (s *server) localSpace(r *http.Request) (run.Space, error) {
	space, err := s.space(r)
	return space, cmp.Or(err, s.elsewhere(space))
}

func (s *server) elsewhere(space run.Space) error {
	if space.Host == "" || space.Host == s.Host.Name {
		return nil
	}
	return run.Invalidf("the space %s is on the host %s: %s. If that host is lost, a run in the space moves it", space.Name, space.Host, run.AskHost)
}

// ensureSaved refuses a space whose trees hold anything that its saved work lacks. It first repeats the last
// run's save if that failed, and saves what has changed in the folder since.
func (s *server) ensureSaved(ctx context.Context, space run.Space) error {
	last, _, err := s.DB.LastProvisioned(ctx, space.ID)
	if err != nil || !last.Closed() {
		return err
	}
	if last.SaveError != "" && last.Host == s.Host.Name {
		if err := s.Spaces.Save(ctx, last); err != nil {
			return err
		}
		if last, err = s.DB.Run(ctx, last.ID); err != nil {
			return err
		}
	}
	var unsaved error
	switch _, here := s.Trees.Lookup(space.ID); {
	case last.SaveError != "":
		unsaved = errors.New(last.SaveError)
	case here:
		unsaved = s.Spaces.CheckpointAll(ctx, space.ID)
	case space.Host != s.Host.Name:
		unsaved = run.LeftOutError(last.Latest().Repos)
	}
	if unsaved != nil {
		return run.Invalidf("the space %s holds work that cannot be saved (%s): mend or remove that, or give it up with --force",
			space.Name, run.Headline(unsaved.Error(), 500))
	}
	return nil
}

func (s *server) setChecker(r *http.Request, name string) (run.Space, error) {
	space, err := s.space(r)
	if err != nil {
		return space, err
	}
	return s.Runs.SetChecker(r.Context(), space.ID, name)
}
