package server

import (
	"net/http"

	"github.com/google/uuid"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/run"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/team"
	"github.com/dispatch/dispatch/internal/worktree"
)

func (s *server) export(r *http.Request) (team.Team, error) { return s.Runs.Export(r.Context()) }

func (s *server) apply(r *http.Request, wanted team.Team) ([]team.Change, error) {
	for _, workspace := range wanted {
		for _, repo := range workspace.Repos {
			if err := worktree.Check(r.Context(), repo.Source); err != nil {
				return nil, run.Invalidf("the repo %s of the workspace %s: %v", repo.Name, workspace.Name, err)
			}
		}
	}
	return s.Runs.Apply(r.Context(), wanted, r.URL.Query().Get("dryRun") == "true")
}

func (s *server) agents(r *http.Request, p place) ([]run.Presence, error) {
	return s.Runs.Presence(r.Context(), p.workspace)
}

func (s *server) memories(r *http.Request, p place) ([]run.Memory, error) {
	if query := r.FormValue("query"); query != "" {
		found, err := s.Runner.Recall.Memories(r.Context(), p.workspace.ID, query, 20)
		return append([]run.Memory{}, found...), err
	}
	return s.DB.Memories(r.Context(), p.workspace.ID, 10_000)
}

func (s *server) remember(r *http.Request, p place, m api.Message) (memory run.Memory, err error) {
	err = s.DB.Write(r.Context(), func(tx *store.Tx) error {
		memory, err = tx.Remember(r.Context(), run.Memory{ID: uuid.NewString(), WorkspaceID: p.workspace.ID, Text: m.Text, Author: user(r)})
		return err
	})
	return memory, err
}

func (s *server) forget(r *http.Request, p place) (memory run.Memory, err error) {
	err = s.DB.Write(r.Context(), func(tx *store.Tx) error {
		memory, err = tx.Forget(r.Context(), p.workspace.ID, r.PathValue("id"))
		return err
	})
	return memory, err
}

func (s *server) incidents(r *http.Request, p place) ([]run.Incident, error) {
	return s.DB.Incidents(r.Context(), p.workspace.ID)
}
