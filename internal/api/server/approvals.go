package server

import (
	"context"
	"slices"

	"github.com/dispatch/dispatch/internal/control/approval"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

// mayAnswer reports whether a user may see and settle an approval. If that cannot be found out, they may not.
func (s *server) mayAnswer(ctx context.Context, user actor, asked run.Approval) bool {
	asker, err := s.DB.Run(ctx, asked.RunID)
	if err != nil {
		return false
	}
	if !user.answersFor(asker) {
		return false
	}
	seen, err := s.view(user).Sees(ctx, store.Subject{SpaceID: asker.SpaceID})
	return err == nil && seen
}

func (s *server) listApprovals(ctx context.Context, in *Request) ([]run.Approval, error) {
	pending, err := s.DB.PendingApprovals(ctx, "")
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(pending, func(asked run.Approval) bool { return !s.mayAnswer(ctx, in.user, asked) }), nil
}

func (s *server) findApproval(ctx context.Context, in *OnApproval) (run.Approval, error) {
	asked, err := s.DB.Approval(ctx, in.Approval)
	if err != nil {
		return run.Approval{}, err
	}
	if !s.mayAnswer(ctx, in.user, asked) {
		return run.Approval{}, notFound("approval", in.Approval)
	}
	return asked, nil
}

type settleInput struct {
	OnApproval
	Body run.Decision
}

func (s *server) settleApproval(ctx context.Context, in *settleInput) (run.Approval, error) {
	asked, err := s.findApproval(ctx, &in.OnApproval)
	if err != nil {
		return run.Approval{}, err
	}
	return approval.Settle(ctx, s.DB, asked.ID, in.user.Name, in.Body)
}
