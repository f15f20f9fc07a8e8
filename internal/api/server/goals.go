package server

import (
	"net/http"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/directive"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

func (s *server) goals(r *http.Request, p place) ([]automation.Goal, error) {
	records, err := store.Goals.ListVisible(r.Context(), s.view(r.Context()), p.workspace.ID)
	goals := make([]automation.Goal, len(records))
	for i, record := range records {
		if err == nil {
			goals[i], err = s.goal(r, record, noBody{})
		}
	}
	return goals, err
}

func (s *server) goal(r *http.Request, g store.GoalRecord, _ noBody) (_ automation.Goal, err error) {
	g.SpentMicros, err = s.DB.BudgetSpent(r.Context(), g.ID)
	return g.Goal, err
}

func (s *server) haltGoal(status automation.Status) route {
	return one(s, store.Goals, func(r *http.Request, g store.GoalRecord, _ noBody) (automation.Goal, error) {
		return s.Automations.HaltGoal(r.Context(), g.ID, status, user(r))
	})
}

func (s *server) resumeGoal(r *http.Request, g store.GoalRecord, in api.GoalLimits) (automation.Goal, error) {
	if in.BudgetCents < 0 || in.BudgetCents > 1e9 || in.MaxRuns < 0 || in.Days < 0 || in.Days > 3650 {
		return automation.Goal{}, run.Invalidf("a goal's limits must be above zero, and at most $10,000,000 and 3,650 days")
	}
	return s.Automations.ResumeGoal(r.Context(), g.ID, directive.GoalSpec{BudgetCents: in.BudgetCents, MaxRuns: in.MaxRuns, Days: in.Days}, caller(r, in.Caller))
}
