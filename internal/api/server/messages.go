package server

import (
	"cmp"
	"math"
	"net/http"
	"strconv"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/worktree"
)

// vet checks what the lifecycle cannot: that the actor may ask this, and that this host can do it.
func (s *server) vet(r *http.Request, request run.Request) (run.Request, error) {
	ctx := r.Context()
	if request.RunID != "" {
		return request, run.Invalidf("runId is set by the server alone: leave it out")
	}
	p, err := s.locateFromBody(r, api.Scope{Workspace: request.Workspace})
	if err := cmp.Or(err, who(ctx).restrict(request), s.Host.CheckSandbox()); err != nil {
		return request, err
	}
	request.Workspace = p.workspace.ID
	sources, err := runs.Sources(p.workspace, request)
	for i, source := range sources[:min(len(sources), run.MaxRepos)] {
		if request.PullRequest != 0 { // only the upstream has its ref
			source.Ref, request.Repos[i].Pin = "", run.Pin{}
			err = cmp.Or(err, worktree.Check(ctx, source))
		} else if err == nil {
			request.Repos[i].Pin, err = worktree.Pin(ctx, source)
		}
	}
	return request, err
}

// capture takes a new space's uncommitted changes before the answer goes out, unless err says that there is no space. It returns err.
func (s *server) capture(r *http.Request, spaceID string, err error) error {
	if err == nil {
		store.AfterWrites(r.Context(), func() { s.Spaces.Capture(r.Context(), spaceID, who(r.Context()).ID) })
	}
	return err
}

func (s *server) send(r *http.Request, in api.Submission) (automation.Receipt, error) {
	request, err := s.vet(r, in.Request)
	if err != nil {
		return automation.Receipt{}, err
	}
	receipt, err := s.Runs.Send(r.Context(), request, caller(r, in.Caller), in.Steer)
	return receipt, s.capture(r, receipt.SpaceID, err)
}

func (s *server) submit(r *http.Request, in api.Submission) (run.Log, error) {
	request, err := s.vet(r, in.Request)
	if err != nil {
		return run.Log{}, err
	}
	accepted, err := s.Runs.Accept(r.Context(), request, caller(r, in.Caller))
	return accepted.Log, s.capture(r, accepted.SpaceID, err)
}

func (s *server) openSpace(r *http.Request, request run.Request) (run.Space, error) {
	request, err := s.vet(r, request)
	if err != nil {
		return run.Space{}, err
	}
	request.ActingUserID = cmp.Or(request.ActingUserID, who(r.Context()).ID)
	space, err := s.Runs.OpenSpace(r.Context(), request)
	return space, s.capture(r, space.ID, err)
}

// messages is a page of a space's conversation: the last before a seq.
func (s *server) messages(r *http.Request) ([]run.Message, error) {
	space, err := s.space(r)
	if err != nil {
		return nil, err
	}
	before, err := strconv.ParseInt(cmp.Or(r.FormValue("before"), "0"), 10, 64)
	if err != nil {
		return nil, run.Invalidf("before must be the seq of a message")
	}
	return s.DB.MessagesBefore(r.Context(), space.ID, cmp.Or(before, math.MaxInt64), 100)
}
