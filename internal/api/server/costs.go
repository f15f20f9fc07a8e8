package server

import (
	"cmp"
	"net/http"
	"time"

	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

// costs covers this month (UTC), unless since says how far back to go.
func (s *server) costs(r *http.Request, p place) ([]run.Cost, error) {
	now := time.Now().UTC()
	from := now.AddDate(0, 0, 1-now.Day())
	if text := r.FormValue("since"); text != "" {
		var since run.Duration
		if err := since.UnmarshalText([]byte(text)); err != nil {
			return nil, err
		}
		from = now.Add(-time.Duration(since))
	}
	return s.DB.Costs(r.Context(), p.workspace.ID, who(r.Context()).ID, cmp.Or(r.FormValue("by"), "agent"), from)
}

func (s *server) incidents(r *http.Request, p place) ([]automation.Incident, error) {
	incidents, err := s.DB.Incidents(r.Context(), p.workspace.ID)
	if err != nil {
		return nil, err
	}
	return store.Visible(r.Context(), s.view(r.Context()), incidents, store.IncidentSubject)
}
