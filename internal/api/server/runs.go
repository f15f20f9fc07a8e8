package server

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/google/uuid"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

func (s *server) findRun(r *http.Request) (run.Run, error) {
	found, err := runs.FindRun(r.Context(), s.DB.Reader, r.PathValue("run"))
	if err != nil {
		return run.Run{}, err
	}
	if !who(r.Context()).sees(found.WorkspaceID) {
		return run.Run{}, hidden("run", r.PathValue("run"))
	}
	if err := s.view(r.Context()).Require(r.Context(), store.Subject{SpaceID: found.SpaceID}, "run", r.PathValue("run")); err != nil {
		return run.Run{}, err
	}
	return found, nil
}

func onRun[Out any](s *server, do func(*http.Request, run.Run) (Out, error)) route {
	return reply(func(r *http.Request) (out Out, err error) {
		found, err := s.findRun(r)
		if err != nil {
			return out, err
		}
		return do(r, found)
	})
}

// change answers with the log of the run that the change affected, or started.
func (s *server) change(do func(*http.Request, run.Run, api.Message) (run.Run, error)) route {
	return taking[api.Message](onRun(s, func(r *http.Request, found run.Run) (run.Log, error) {
		changed, err := withBody(func(r *http.Request, m api.Message) (run.Run, error) { return do(r, found, m) })(r)
		return changed.Log, err
	}))
}

func (s *server) show(_ *http.Request, found run.Run) (run.Log, error) { return found.Log, nil }

// result is the last attempt of the run's chain. With wait, it is held back until that has closed, or for half a minute.
func (s *server) result(r *http.Request, found run.Run) (run.Log, error) {
	if r.FormValue("wait") == "true" {
		ctx, cancel := context.WithTimeout(r.Context(), 30*time.Second)
		defer cancel()
		if last, err := s.Runs.AwaitChain(ctx, found); err == nil {
			return last.Log, nil
		}
	}
	last, err := s.DB.LastAttempt(r.Context(), found.ChainID)
	return last.Log, err
}

func (s *server) lineage(r *http.Request, found run.Run) ([]run.Log, error) {
	return s.Runs.Lineage(r.Context(), found)
}

func (s *server) prompt(r *http.Request, found run.Run) (run.Prompt, error) {
	if found.StartedAt.IsZero() {
		return run.Prompt{}, run.Invalidf("run %s has not launched an agent, so it was given no prompt", run.ShortID(found.ID))
	}
	if found.EventsExpired {
		return run.Prompt{}, run.Invalidf("the prompt of run %s has expired: the server's --keep-events says after how long", run.ShortID(found.ID))
	}
	return s.DB.Prompt(r.Context(), found.ID)
}

func (s *server) stop(r *http.Request, found run.Run, _ api.Message) (run.Run, error) {
	s.makeRoom()
	return s.Runs.Stop(r.Context(), found, user(r))
}

func (s *server) pause(r *http.Request, found run.Run, _ api.Message) (run.Run, error) {
	return s.Runs.Pause(r.Context(), found, user(r))
}

func (s *server) resume(r *http.Request, found run.Run, _ api.Message) (run.Run, error) {
	return s.Runs.Resume(r.Context(), found)
}

func (s *server) steer(r *http.Request, found run.Run, m api.Message) (run.Run, error) {
	id := run.DerivedID(found.ChainID, "steer", cmp.Or(m.ID, uuid.NewString()))
	return s.Runs.Steer(r.Context(), found, id, m.Text, caller(r, m.Caller))
}

func (s *server) retry(r *http.Request, found run.Run, m api.Message) (run.Run, error) {
	return s.Runs.Retry(r.Context(), found, m.Model, time.Time{}, caller(r, m.Caller))
}

func (s *server) approvePlan(r *http.Request, found run.Run, m api.Message) (run.Run, error) {
	return s.Runs.ApprovePlan(r.Context(), found, m.Text, caller(r, m.Caller))
}

func (s *server) list(r *http.Request) ([]run.Log, error) {
	const defaultLimit, maxLimit = 50, 10_000
	in := api.Filter{Scope: scope(r), Status: run.Status(r.FormValue("status")), Family: run.Family(r.FormValue("family"))}
	if err := in.Since.UnmarshalText([]byte(cmp.Or(r.FormValue("since"), "0"))); err != nil {
		return nil, err
	}
	filter, err := s.resolve(r, in)
	if err != nil {
		return nil, err
	}
	if filter.Limit, err = strconv.Atoi(cmp.Or(r.FormValue("limit"), strconv.Itoa(defaultLimit))); err != nil || filter.Limit < 1 || filter.Limit > maxLimit {
		return nil, run.Invalidf("the limit must be a number from 1 to %d", maxLimit)
	}
	runs, err := s.DB.Runs(r.Context(), filter)
	logs := make([]run.Log, len(runs))
	for i, found := range runs {
		logs[i] = found.Log
	}
	return logs, err
}

func (s *server) resolve(r *http.Request, in api.Filter) (filter store.RunFilter, err error) {
	if !slices.Contains([]run.Status{"", run.Pending, run.Running, run.Completed, run.Errored}, in.Status) {
		return filter, run.Invalidf("unknown status %q: choose pending, running, completed or error", in.Status)
	}
	if in.Family != "" {
		if err := in.Family.Validate(); err != nil {
			return filter, err
		}
	}
	place, err := s.locateFromBody(r, in.Scope)
	filter = store.RunFilter{WorkspaceID: place.workspace.ID, Status: in.Status, Family: in.Family, AgentID: place.agent.ID, SpaceID: place.space.ID}
	filter.VisibleTo = who(r.Context()).ID
	if in.Since != 0 {
		filter.Since = time.Now().Add(-time.Duration(in.Since))
	}
	return filter, err
}
