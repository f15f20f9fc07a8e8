package server

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/google/uuid"
	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/attempts"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

// maxListedSets is the most attempt sets that one request lists.
const maxListedSets = 100

func (s *server) submitAttempts(ctx context.Context, in *workspaceWithBody[api.Submission]) (attempts.Ranking, error) {
	workspace, err := s.authorizeRunRequest(ctx, &in.InWorkspace, in.Body.Request)
	if err != nil {
		return attempts.Ranking{}, err
	}
	return s.Intake.SubmitAttempts(ctx, workspace, in.Body.Request, in.user.caller(in.Body.Caller))
}

type listAttemptsInput struct {
	InWorkspace
	Repo  string `query:"repo" doc:"Only the sets whose first repo has this location."`
	Limit int    `query:"limit" default:"20" doc:"How many at most, from 1 to 100."`
}

func (s *server) listAttempts(ctx context.Context, in *listAttemptsInput) ([]attempts.Ranking, error) {
	workspace, err := s.findWorkspace(ctx, in.user, in.Workspace)
	if err != nil {
		return nil, err
	}
	if in.Limit < 1 || in.Limit > maxListedSets {
		return nil, run.Invalidf("the limit must be a number from 1 to %d", maxListedSets)
	}
	return s.Runs.ListSets(ctx, workspace.ID, in.user.ID, in.Repo, in.Limit)
}

// RankedBy is the parameter of a route that ranks runs.
type RankedBy struct {
	By attempts.Measure `query:"by" doc:"What counts first after the check: cost, time or size. The default is cost."`
}

// OnSet is the input of a route under /v1/attempts/{set}.
type OnSet struct {
	Request
	Set string `path:"set" doc:"An attempt set's id."`
}

// findSet finds the attempt set in a request's path. Which of its runs the user may see is for the ranking to decide.
func (s *server) findSet(ctx context.Context, user actor, id string) (attempts.Set, error) {
	if uuid.Validate(id) != nil {
		return attempts.Set{}, notFound("attempt set", id)
	}
	set, err := store.AttemptSets.Get(ctx, s.DB.Reader, id)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return attempts.Set{}, err
	}
	if err != nil || !user.seesWorkspace(set.WorkspaceID) {
		return attempts.Set{}, notFound("attempt set", run.ShortID(id))
	}
	return set, nil
}

type getAttemptsInput struct {
	OnSet
	RankedBy
	Wait bool `query:"wait" doc:"true holds the answer back for up to 30 s, until all the runs have ended."`
}

func (s *server) getAttempts(ctx context.Context, in *getAttemptsInput) (attempts.Ranking, error) {
	set, err := s.findSet(ctx, in.user, in.Set)
	if err != nil {
		return attempts.Ranking{}, err
	}
	if err := in.By.Validate(); err != nil {
		return attempts.Ranking{}, err
	}
	var wait time.Duration
	if in.Wait {
		wait = resultWait
	}
	return s.Runs.AwaitSet(ctx, in.user.ID, set, in.By, wait)
}

func (s *server) stopAttempts(ctx context.Context, in *OnSet) (attempts.Ranking, error) {
	set, err := s.findSet(ctx, in.user, in.Set)
	if err != nil {
		return attempts.Ranking{}, err
	}
	s.Spaces.ReleaseReserve() // stopping runs must work on a full disk
	if err := s.Runs.StopAttempts(ctx, set, in.user.ID, in.user.Name); err != nil {
		return attempts.Ranking{}, err
	}
	return runs.RankSet(ctx, s.DB.Reader, in.user.ID, set, attempts.Cost)
}

type rankingInput struct {
	OnRun
	With []string `query:"with" doc:"The other runs, separated by commas. Without any, a run of an attempt set is ranked with the rest of that."`
	RankedBy
}

func (s *server) getRanking(ctx context.Context, in *rankingInput) (attempts.Ranking, error) {
	if err := in.By.Validate(); err != nil {
		return attempts.Ranking{}, err
	}
	if len(in.With) >= attempts.MaxRanked {
		return attempts.Ranking{}, run.Invalidf("%d runs is over the limit of %d: compare fewer at a time", len(in.With)+1, attempts.MaxRanked)
	}
	var named []run.Run
	for _, id := range append([]string{in.Run}, in.With...) {
		found, err := s.findRun(ctx, in.user, id)
		if err != nil {
			return attempts.Ranking{}, err
		}
		named = append(named, found)
	}

	candidate := named[0].Candidate
	if len(named) > 1 || candidate == nil {
		return runs.RankRuns(ctx, s.DB.Reader, named, in.By)
	}
	set, err := s.findSet(ctx, in.user, candidate.SetID)
	if err != nil {
		return attempts.Ranking{}, err
	}
	return runs.RankSet(ctx, s.DB.Reader, in.user.ID, set, in.By)
}

type diffToInput struct {
	OnRun
	Other string `path:"other" doc:"The id of the run whose work the patch leads to, or the start of it."`
	Stat  bool   `query:"stat" doc:"true gives only the files and their counts of lines."`
}

func (s *server) downloadDiffTo(w http.ResponseWriter, r *http.Request, in *diffToInput) error {
	from, err := s.findWork(r.Context(), &in.OnRun, 0)
	if err != nil {
		return err
	}
	to, err := s.findWork(r.Context(), &OnRun{Request: in.Request, Run: in.Other}, 0)
	if err != nil {
		return err
	}
	return download(w, "text/plain; charset=utf-8", func(body io.Writer) error {
		return s.Spaces.DiffBetween(r.Context(), from, to, in.user.ID, in.Stat, body)
	})
}
