package server

import (
	"net/http"

	"github.com/google/uuid"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/control/recall"
	"github.com/dispatch/dispatch/internal/core/team"
	"github.com/dispatch/dispatch/internal/store"
)

func (s *server) memories(r *http.Request, p place) ([]team.Memory, error) {
	view := s.view(r.Context())
	if query := r.FormValue("query"); query != "" {
		return s.Recall.VisibleMemories(r.Context(), view, p.workspace.ID, query, 20)
	}
	memories, err := s.DB.Memories(r.Context(), p.workspace.ID, 10_000)
	if err != nil {
		return nil, err
	}
	return store.Visible(r.Context(), view, memories, store.MemorySubject)
}

func (s *server) remember(r *http.Request, p place, m api.Message) (memory team.Memory, err error) {
	err = s.DB.Write(r.Context(), func(tx *store.Tx) error {
		memory, err = recall.Remember(r.Context(), tx, team.Memory{ID: uuid.NewString(), WorkspaceID: p.workspace.ID, Text: m.Text, Author: user(r)})
		return err
	})
	return memory, err
}

func (s *server) forget(r *http.Request, p place) (memory team.Memory, err error) {
	err = s.DB.Write(r.Context(), func(tx *store.Tx) error {
		memory, err = tx.Forget(r.Context(), p.workspace.ID, r.PathValue("id"))
		if err != nil {
			return err
		}
		return tx.ViewOf(who(r.Context()).ID).Require(r.Context(), store.MemorySubject(memory), "memory", r.PathValue("id"))
	})
	return memory, err
}
