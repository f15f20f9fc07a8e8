package automations

import (
	"context"

	"github.com/dispatch/dispatch/internal/control/pullrequests"
	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/run"
)

// This file implements runs.Automation, apart from CheckTicket (privacy.go), BeginGoal (goal.go) and InheritCause (trigger_firing.go).
var _ runs.Automation = (*Service)(nil)

// ChainStarted puts the ticket of a new chain, if it has one, in progress.
func (s *Service) ChainStarted(ctx context.Context, tx runs.SpaceTx, first run.Run) error {
	// A retry of a round that failed sets its pull request to work again.
	if first.Terms.PullRequestID != "" && first.Starter == "" {
		if err := pullrequests.RunChanged(ctx, tx); err != nil {
			return err
		}
	}
	return claimTicket(ctx, tx, first)
}

// ChainEnded ends the ticket of a chain, tells the pull requests of its space, and pauses its goal if somebody stopped it.
func (s *Service) ChainEnded(ctx context.Context, tx runs.SpaceTx, last run.Run, stoppedBy string) error {
	if err := settleTicket(ctx, tx, last); err != nil {
		return err
	}
	if err := pullrequests.RunChanged(ctx, tx); err != nil {
		return err
	}
	return pauseGoal(ctx, tx, last, stoppedBy)
}

// WakeOthers wakes the agents that a run's last words mention, and the agent that checks the work in its space.
func (s *Service) WakeOthers(ctx context.Context, tx runs.SpaceTx, last run.Run, lastWords string) error {
	if last.Delivered {
		if err := s.wakeMentioned(ctx, tx, last, lastWords); err != nil {
			return err
		}
	}
	if last.Status != run.Completed {
		return nil
	}
	return s.wakeChecker(ctx, tx, last)
}

// SpaceDeleted cancels the follow-ups, pull requests and goals of a space.
func (s *Service) SpaceDeleted(ctx context.Context, tx runs.SpaceTx) error {
	if err := cancelFollowUps(ctx, tx); err != nil {
		return err
	}
	if err := pullrequests.SpaceDeleted(ctx, tx); err != nil {
		return err
	}
	return cancelGoals(ctx, tx)
}
