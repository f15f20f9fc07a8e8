package server

import (
	"errors"
	"net/http"

	"github.com/google/uuid"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/control/automations"
	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

func (s *server) addFollowUp(r *http.Request, p place, in api.FollowUp) (automation.FollowUp, error) {
	if p.space.ID == "" {
		return automation.FollowUp{}, run.Invalidf("a follow-up happens in a space: name one with --space")
	}
	f := automation.FollowUp{ID: uuid.NewString(), SpaceID: p.space.ID, AgentID: p.agent.ID, Schedule: in.Schedule}
	return s.Automations.FollowUp(r.Context(), f, automations.AuthorOf(caller(r, in.Caller)))
}

func (s *server) cancelFollowUp(r *http.Request, f automation.FollowUp, _ noBody) (automation.FollowUp, error) {
	return f, s.Automations.CancelFollowUp(r.Context(), f.ID)
}

func (s *server) triggers(r *http.Request, p place) ([]automation.Trigger, error) {
	triggers, err := store.Triggers.List(r.Context(), s.DB.Reader, p.workspace.ID)
	for i := range triggers {
		triggers[i].Sealed = ""
	}
	return triggers, err
}

func (s *server) putTrigger(r *http.Request, p place, t automation.Trigger) (secret string, err error) {
	t.WorkspaceID = p.workspace.ID
	return s.Automations.PutTrigger(r.Context(), t)
}

func (s *server) deleteTrigger(r *http.Request, p place) (name string, err error) {
	t, err := store.Triggers.Get(r.Context(), s.DB.Reader, automations.TriggerID(p.workspace.ID, r.PathValue("name")))
	if errors.Is(err, store.ErrNotFound) {
		return "", hidden("trigger", r.PathValue("name"))
	} else if err != nil {
		return "", err
	}
	return t.Name, s.DB.Write(r.Context(), func(tx *store.Tx) error { return store.Triggers.Delete(r.Context(), tx, t.ID) })
}
