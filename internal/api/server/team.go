package server

import (
	"net/http"

	"github.com/dispatch/dispatch/internal/api/teamfile"
	"github.com/dispatch/dispatch/internal/control/roster"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
	"github.com/dispatch/dispatch/internal/worktree"
)

func (s *server) export(r *http.Request) (teamfile.Team, error) {
	return roster.Export(r.Context(), s.DB.Reader)
}

func (s *server) apply(r *http.Request, wanted teamfile.Team) ([]teamfile.Change, error) {
	for _, workspace := range wanted {
		for _, repo := range workspace.Repos {
			if err := worktree.Check(r.Context(), repo.Source); err != nil {
				return nil, run.Invalidf("the repo %s of the workspace %s: %v", repo.Name, workspace.Name, err)
			}
		}
	}
	return roster.Apply(r.Context(), s.DB, wanted, r.URL.Query().Get("dryRun") == "true")
}

func (s *server) agents(r *http.Request, p place) ([]team.Presence, error) {
	agents, err := roster.Presence(r.Context(), s.DB.Reader, p.workspace)
	if err != nil {
		return nil, err
	}
	return s.withoutHiddenRuns(r.Context(), agents)
}
