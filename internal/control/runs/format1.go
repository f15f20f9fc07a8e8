package runs

import (
	"context"

	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/temporal/contract"
)

// This file serves the open workflows that a release of storage format 1 started. See workflows/format1.go.

// Clear takes all the steps from ResolveCredential to Place at once, and stops at the first thing that the run must wait for.
func (s *Service) Clear(ctx context.Context, runID string) (contract.Placement, error) {
	if err := s.ResolveCredential(ctx, runID); err != nil {
		return contract.Placement{}, err
	}
	if err := s.CheckBudget(ctx, runID); err != nil {
		return contract.Placement{}, err
	}
	for _, check := range []func(context.Context, string) (contract.Wait, error){s.CheckTurn, s.CheckBackoff} {
		wait, err := check(ctx, runID)
		if err != nil {
			return contract.Placement{}, err
		}
		if wait.Needed() {
			return contract.Placement{Wait: wait}, nil
		}
	}
	return s.Place(ctx, runID)
}

// AwaitTurn returns once a run waits neither for its space nor for a host. A workflow of format 1 does not listen
// for the signal that says so. This watches the database in its place.
func (s *Service) AwaitTurn(ctx context.Context, runID string) error {
	r, err := s.DB.Run(ctx, runID)
	if err != nil {
		return err
	}
	done := func() (bool, error) {
		placement, err := s.Clear(ctx, runID)
		if err != nil {
			return false, err
		}
		return !placement.Needed() || placement.Duration > 0, nil
	}
	return s.DB.Await(ctx, done, store.QueueTopic(r.SpaceID), store.Room)
}
