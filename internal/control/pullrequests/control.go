package pullrequests

import (
	"context"

	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/pull"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/temporal/contract"
)

// Resume has a pull request go on that is stuck or was stopped, with the terms that are given in place of the old ones.
// It approves the push or the merge that waits for a person, and has whatever failed tried again.
func (s *Service) Resume(ctx context.Context, p pull.Record, terms pull.Terms, caller runs.Caller) (pull.Record, error) {
	if err := terms.Validate(caller.UserID); err != nil {
		return p, err
	}
	err := s.change(ctx, &p, func(tx runs.SpaceTx, locked *pull.Record) error {
		if locked.Status.Ended() && locked.Status != pull.Stopped {
			return run.Invalidf("that pull request is %s, so there is nothing to resume", locked.Status)
		}
		if tx.Space.Deleted && locked.Number == 0 {
			return run.Invalidf("its space %s is deleted: start the task anew", tx.Space.Name)
		}
		if tx.Space.Deleted {
			return run.Invalidf("its space %s is deleted: go on with `dispatch run --pr %d --mode chat`", tx.Space.Name, locked.Number)
		}
		if err := checkAlone(ctx, tx, *locked); err != nil {
			return err
		}
		locked.Version++
		locked.Terms = terms.Or(locked.Terms)
		// Only what a person has seen waiting is approved.
		if locked.Refusal != "" {
			locked.Approved = true
			locked.Granted = true
		}
		locked.Refusal = ""
		locked.Resumed = true
		if err := s.lendKeys(ctx, tx, locked, caller); err != nil {
			return err
		}
		return restart(ctx, tx, locked, "")
	})
	return p, err
}

// Stop lets go of a pull request, and stops its run. The pull request stays open on its forge.
func (s *Service) Stop(ctx context.Context, p pull.Record, by string) (pull.Record, error) {
	err := s.change(ctx, &p, func(tx runs.SpaceTx, locked *pull.Record) error {
		if locked.Status.Ended() && locked.Status != pull.Stopped {
			return run.Invalidf("that pull request is %s, so there is nothing to stop", locked.Status)
		}
		return stop(ctx, tx, locked, "It was stopped by "+by+".")
	})
	return p, err
}

// Abandon stops a pull request whose workflow was cancelled or terminated, unless it has another by now.
func (s *Service) Abandon(ctx context.Context, id, workflowID string) error {
	return s.ifOwnedBy(ctx, id, workflowID, func(tx runs.SpaceTx, p *pull.Record) error {
		return stop(ctx, tx, p, "Its workflow was ended by "+contract.TemporalUser+".")
	})
}

// Restart gives a new workflow to a pull request whose own Temporal has lost.
func (s *Service) Restart(ctx context.Context, id, workflowID string) error {
	return s.ifOwnedBy(ctx, id, workflowID, func(tx runs.SpaceTx, p *pull.Record) error {
		p.Version++
		return startWorkflow(ctx, tx.Tx, p)
	})
}

func (s *Service) ifOwnedBy(ctx context.Context, id, workflowID string, apply func(runs.SpaceTx, *pull.Record) error) error {
	p, err := s.Get(ctx, id)
	if err != nil {
		return err
	}
	return s.change(ctx, &p, func(tx runs.SpaceTx, locked *pull.Record) error {
		if locked.WorkflowID != workflowID || locked.Status.Ended() {
			return nil
		}
		return apply(tx, locked)
	})
}

func stop(ctx context.Context, tx runs.SpaceTx, p *pull.Record, reason string) error {
	if p.Status.Ended() {
		return nil
	}
	p.Version++
	if err := setStatus(ctx, tx, p, pull.Stopped, reason); err != nil {
		return err
	}
	return look(ctx, tx.Tx, *p)
}

// SpaceDeleted stops the pull requests of the locked space.
func SpaceDeleted(ctx context.Context, tx runs.SpaceTx) error {
	records, err := store.PullRequests.Group(ctx, tx.Reader, tx.Space.ID)
	if err != nil {
		return err
	}
	for _, p := range records {
		if err := stop(ctx, tx, &p, "Its space was deleted."); err != nil {
			return err
		}
		if err := store.PullRequests.Put(ctx, tx.Tx, p); err != nil {
			return err
		}
	}
	return nil
}
