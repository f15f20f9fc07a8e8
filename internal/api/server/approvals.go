package server

import (
	"context"
	"net/http"
	"slices"

	"github.com/dispatch/dispatch/internal/control/approval"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

// mayAnswer reports whether the approval is the actor's to see and to settle.
func (s *server) mayAnswer(ctx context.Context, a run.Approval) bool {
	asker, err := s.DB.Run(ctx, a.RunID)
	if err != nil || !who(ctx).answersFor(asker) {
		return false
	}
	seen, err := s.view(ctx).Sees(ctx, store.Subject{SpaceID: asker.SpaceID})
	return err == nil && seen
}

func (s *server) approvals(r *http.Request) ([]run.Approval, error) {
	pending, err := s.DB.PendingApprovals(r.Context(), "")
	return slices.DeleteFunc(pending, func(a run.Approval) bool { return !s.mayAnswer(r.Context(), a) }), err
}

func (s *server) approval(r *http.Request) (run.Approval, error) {
	a, err := s.DB.Approval(r.Context(), r.PathValue("approval"))
	if err == nil && !s.mayAnswer(r.Context(), a) {
		return run.Approval{}, hidden("approval", r.PathValue("approval"))
	}
	return a, err
}

func (s *server) settle(r *http.Request, d run.Decision) (run.Approval, error) {
	a, err := s.approval(r)
	if err != nil {
		return a, err
	}
	return approval.Settle(r.Context(), s.DB, a.ID, user(r), d)
}
