package runs

import (
	"context"
	"errors"

	"github.com/dispatch/dispatch/internal/core/run"
)

// requireIdle refuses a space that has an open run, or that a person has taken over.
func (tx SpaceTx) requireIdle(ctx context.Context) error {
	r, busy, err := holder(ctx, tx.Reader, tx.Space.ID)
	if err != nil {
		return err
	}
	if busy {
		return run.Invalidf("run %s is %s in the space %s: wait for it, or `dispatch stop %[1]s`", run.ShortID(r.ID), r.Status, tx.Space.Name)
	}
	if err := tx.refuseDuringSync(); err != nil {
		return err
	}
	if tx.Space.TakeOver != nil {
		return run.Invalidf("%s has taken the space over: `dispatch handback %s` first", tx.Space.TakeOver.By, tx.Space.Name)
	}
	return nil
}

func (tx SpaceTx) refuseIfDeleted() error {
	if tx.Space.Deleted {
		return run.Invalidf("the space %s has been deleted: start a new run", tx.Space.Name)
	}
	return nil
}

// DeleteSpace marks an idle space as deleted, and ends its follow-ups and goals. With purge it also marks the
// space's saved work as deleted, and deletes its archives from the database. It is safe to call again.
// The caller deletes the files afterwards.
func (s *Service) DeleteSpace(ctx context.Context, spaceID string, purge bool) error {
	return s.InSpace(ctx, spaceID, func(tx SpaceTx) error {
		if err := tx.requireIdle(ctx); err != nil {
			return err
		}
		tx.Space.Deleted = true
		if err := s.Automation.SpaceDeleted(ctx, tx); err != nil {
			return err
		}
		if !purge {
			return nil
		}
		tx.Space.Purged = true
		if err := errors.Join(tx.DeleteAttachmentsOf(ctx, spaceID), tx.DeleteHistoryOf(ctx, spaceID)); err != nil {
			return err
		}
		return tx.DeleteArchives(ctx, spaceID)
	})
}

// SetChecker names the agent that reviews every other agent's run in a space. An empty name removes the checker.
func (s *Service) SetChecker(ctx context.Context, spaceID, name string) (run.Space, error) {
	var space run.Space
	err := s.InSpace(ctx, spaceID, func(tx SpaceTx) error {
		tx.Space.CheckerID = ""
		if name != "" {
			checker, err := FindAgent(ctx, tx.Reader, tx.Workspace.ID, name)
			if err != nil {
				return err
			}
			tx.Space.CheckerID = checker.ID
		}
		space = *tx.Space
		return nil
	})
	return space, err
}
