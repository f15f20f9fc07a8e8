package server

import (
	"cmp"
	"math"
	"net/http"
	"strconv"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/lifecycle"
	"github.com/dispatch/dispatch/internal/run"
	"github.com/dispatch/dispatch/internal/worktree"
)

// vet checks what the lifecycle cannot: that the actor may ask this, and that this host can do it.
func (s *server) vet(r *http.Request, request run.Request) (run.Request, error) {
	ctx := r.Context()
	if request.RunID != "" {
		return request, run.Invalidf("runId is set by the server alone: leave it out")
	}
	p, err := s.locate(ctx, api.Scope{Workspace: request.Workspace})
	if err := cmp.Or(err, who(ctx).restrict(request), s.Runner.Fit()); err != nil {
		return request, err
	}
	request.Workspace = p.workspace.ID
	sources, err := lifecycle.Sources(p.workspace, request)
	for _, source := range sources[:min(len(sources), run.MaxRepos)] {
		if request.PullRequest != 0 {
			source.Ref = "" // only the upstream has it
		}
		err = cmp.Or(err, worktree.Check(ctx, source))
	}
	return request, err
}

func (s *server) send(r *http.Request, in api.Submission) (run.Receipt, error) {
	request, err := s.vet(r, in.Request)
	if err != nil {
		return run.Receipt{}, err
	}
	return s.Runs.Send(r.Context(), request, caller(r, in.Caller), in.Steer)
}

func (s *server) submit(r *http.Request, in api.Submission) (run.Log, error) {
	request, err := s.vet(r, in.Request)
	if err != nil {
		return run.Log{}, err
	}
	accepted, err := s.Runs.Accept(r.Context(), request, caller(r, in.Caller))
	return accepted.Log, err
}

func (s *server) openSpace(r *http.Request, request run.Request) (run.Space, error) {
	request, err := s.vet(r, request)
	if err != nil {
		return run.Space{}, err
	}
	return s.Runs.OpenSpace(r.Context(), request)
}

// messages is a page of a space's conversation: the last before a seq.
func (s *server) messages(r *http.Request) ([]run.Message, error) {
	space, err := s.space(r)
	if err != nil {
		return nil, err
	}
	before, _ := strconv.ParseInt(r.FormValue("before"), 10, 64)
	return s.DB.MessagesBefore(r.Context(), space.ID, cmp.Or(before, math.MaxInt64), 100)
}
