package server

import (
	"cmp"
	"errors"
	"net/http"
	"time"

	"github.com/google/uuid"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/directive"
	"github.com/dispatch/dispatch/internal/lifecycle"
	"github.com/dispatch/dispatch/internal/run"
	"github.com/dispatch/dispatch/internal/step"
	"github.com/dispatch/dispatch/internal/store"
)

// all answers with a table's records in the query's workspace.
func all[T any](s *server, table store.Table[T]) route {
	return inScope(s, func(r *http.Request, p place) ([]T, error) {
		return table.List(r.Context(), s.DB.Reader, p.workspace.ID)
	})
}

// one answers for the record of the query's workspace that the path's id names.
func one[T, In, Out any](s *server, table store.Table[T], do func(*http.Request, T, In) (Out, error)) route {
	return inScopeWith(s, func(r *http.Request, p place, in In) (out Out, err error) {
		record, err := table.Find(r.Context(), s.DB.Reader, p.workspace.ID, r.PathValue("id"))
		if err != nil {
			return out, err
		}
		return do(r, record, in)
	})
}

type noBody struct{}

func (s *server) goals(r *http.Request, p place) ([]run.Goal, error) {
	records, err := store.Goals.List(r.Context(), s.DB.Reader, p.workspace.ID)
	goals := make([]run.Goal, len(records))
	for i, record := range records {
		if err == nil {
			goals[i], err = s.goal(r, record, noBody{})
		}
	}
	return goals, err
}

func (s *server) goal(r *http.Request, g store.GoalRecord, _ noBody) (_ run.Goal, err error) {
	g.SpentMicros, err = s.DB.PotSpent(r.Context(), g.ID)
	return g.Goal, err
}

func (s *server) haltGoal(status run.Progress) route {
	return one(s, store.Goals, func(r *http.Request, g store.GoalRecord, _ noBody) (run.Goal, error) {
		return s.Runs.HaltGoal(r.Context(), g.ID, status, user(r))
	})
}

func (s *server) resumeGoal(r *http.Request, g store.GoalRecord, in api.GoalLimits) (run.Goal, error) {
	if in.BudgetCents < 0 || in.BudgetCents > 1e9 || in.MaxRuns < 0 || in.Days < 0 || in.Days > 3650 {
		return run.Goal{}, run.Invalidf("a goal's limits must be above zero, and at most $10,000,000 and 3,650 days")
	}
	return s.Runs.ResumeGoal(r.Context(), g.ID, directive.GoalSpec{BudgetCents: in.BudgetCents, MaxRuns: in.MaxRuns, Days: in.Days}, caller(r, in.Caller))
}

func (s *server) openTicket(r *http.Request, in api.TicketChange) (run.Ticket, error) {
	in.Place.Prompt = "none"
	place, err := s.vet(r, in.Place)
	if err := cmp.Or(err, place.Validate()); err != nil {
		return run.Ticket{}, err
	}
	t, err := s.Runs.OpenTicket(r.Context(), uuid.NewString(), place, in.TicketChange, caller(r, in.Caller).Author())
	return t, s.capture(r, t.SpaceID, err)
}

func (s *server) ticket(_ *http.Request, t run.Ticket, _ noBody) (run.Ticket, error) { return t, nil }

func (s *server) changeTicket(r *http.Request, t run.Ticket, in api.TicketChange) (run.Ticket, error) {
	return s.Runs.ChangeTicket(r.Context(), t, in.TicketChange, caller(r, in.Caller).Author())
}

func (s *server) approveProposal(r *http.Request, found run.Run) (run.Orchestration, error) {
	return withBody(func(r *http.Request, in api.Caller) (run.Orchestration, error) {
		return s.Runs.ApproveProposal(r.Context(), found, caller(r, in))
	})(r)
}

func (s *server) orchestration(r *http.Request, o run.Orchestration, _ noBody) (run.Orchestration, error) {
	return s.Runs.Orchestration(r.Context(), o.ID)
}

func (s *server) cancelOrchestration(r *http.Request, o run.Orchestration, _ noBody) (run.Orchestration, error) {
	if _, err := s.Runs.Orchestrate(r.Context(), step.OrchestrationOrder{ID: o.ID, Cancel: true}); err != nil {
		return o, err
	}
	return s.Runs.Orchestration(r.Context(), o.ID)
}

func (s *server) addFollowUp(r *http.Request, p place, in api.FollowUp) (run.FollowUp, error) {
	if p.space.ID == "" {
		return run.FollowUp{}, run.Invalidf("a follow-up happens in a space: name one with --space")
	}
	f := run.FollowUp{ID: uuid.NewString(), SpaceID: p.space.ID, AgentID: p.agent.ID, Schedule: in.Schedule}
	return s.Runs.FollowUp(r.Context(), f, caller(r, in.Caller).Author())
}

func (s *server) cancelFollowUp(r *http.Request, f run.FollowUp, _ noBody) (run.FollowUp, error) {
	_, err := s.Runs.FireFollowUp(r.Context(), step.Due{ID: f.ID})
	return f, err
}

func (s *server) triggers(r *http.Request, p place) ([]run.Trigger, error) {
	triggers, err := store.Triggers.List(r.Context(), s.DB.Reader, p.workspace.ID)
	for i := range triggers {
		triggers[i].Sealed = ""
	}
	return triggers, err
}

func (s *server) putTrigger(r *http.Request, p place, t run.Trigger) (secret string, err error) {
	t.WorkspaceID = p.workspace.ID
	return s.Runs.PutTrigger(r.Context(), t)
}

func (s *server) deleteTrigger(r *http.Request, p place) (name string, err error) {
	t, err := store.Triggers.Get(r.Context(), s.DB.Reader, lifecycle.TriggerID(p.workspace.ID, r.PathValue("name")))
	if errors.Is(err, store.ErrNotFound) {
		return "", hidden("trigger", r.PathValue("name"))
	} else if err != nil {
		return "", err
	}
	return t.Name, s.DB.Write(r.Context(), func(tx *store.Tx) error { return store.Triggers.Delete(r.Context(), tx, t.ID) })
}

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
	return s.DB.Costs(r.Context(), p.workspace.ID, cmp.Or(r.FormValue("by"), "agent"), from)
}

func (s *server) setChecker(r *http.Request, name string) (run.Space, error) {
	space, err := s.space(r)
	if err != nil {
		return space, err
	}
	return s.Runs.SetChecker(r.Context(), space.ID, name)
}
