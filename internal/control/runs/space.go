package runs

import (
	"context"
	"fmt"
	"time"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
)

// idle refuses a space that a run or a human has.
func (tx SpaceTx) idle(ctx context.Context) error {
	r, busy, err := holder(ctx, tx.Reader, tx.Space.ID)
	switch {
	case busy:
		return run.Invalidf("run %s is %s in the space %s: wait for it, or `dispatch stop %[1]s`", run.ShortID(r.ID), r.Status, tx.Space.Name)
	case tx.Space.TakeOver != nil:
		return run.Invalidf("%s has taken the space over: `dispatch handback %s` first", tx.Space.TakeOver.By, tx.Space.Name)
	}
	return err
}

// DeleteSpace marks an idle space as deleted, and ends its follow-ups and goals. With purge it marks its saved work as deleted too,
// and deletes the copies in the database. It can be repeated. The caller deletes the files afterwards.
func (s *Service) DeleteSpace(ctx context.Context, spaceID string, purge bool) error {
	return s.InSpace(ctx, spaceID, func(tx SpaceTx) error {
		if err := tx.idle(ctx); err != nil {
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
		return tx.DeleteParcels(ctx, spaceID)
	})
}

// RemoveIf takes the lock on a space's files, and removes them if allowed then agrees. In that order no transaction waits for files.
type RemoveIf func(allowed func() (bool, error)) error

// Evict has the folder of a space that has not been used since before saved, and then reclaimed. The next run there rebuilds it.
// The save is for what no run's has: a person's edits in the folder itself, or those of a take-over whose own save failed.
func (s *Service) Evict(ctx context.Context, spaceID string, before time.Time, save func() error, removeIf RemoveIf) error {
	space, err := s.DB.Space(ctx, spaceID)
	if err != nil || space.Purged || (!space.Deleted && space.UpdatedAt.After(before)) {
		return err
	}
	if space.Deleted { // through another host
		// The deletion went ahead knowing of any save that fails, but not of one that a shutdown cuts short.
		if save() != nil && ctx.Err() != nil {
			return ctx.Err()
		}
		return removeIf(func() (bool, error) { return true, nil })
	}
	// A save is too slow for the space's lock, so the question is put again after it.
	var unused bool
	err = s.InSpace(ctx, spaceID, func(tx SpaceTx) (err error) {
		unused, err = tx.unusedOn(ctx, s.Host, before)
		return err
	})
	if err != nil || !unused {
		return err
	}
	if err := save(); err != nil {
		return fmt.Errorf("the space %s keeps its worktrees, which cannot be saved: %w", space.Name, err)
	}
	return removeIf(func() (bool, error) {
		err := s.InSpace(ctx, spaceID, func(tx SpaceTx) (err error) {
			if unused, err = tx.unusedOn(ctx, s.Host, before); err != nil {
				return err
			}
			if !unused || tx.Space.Host != s.Host {
				return nil
			}
			return tx.ForgetSessions(ctx, spaceID)
		})
		return unused, err
	})
}

// unusedOn reports whether the space's folder on a host has had no use since before, and holds no run's unsaved work.
func (tx SpaceTx) unusedOn(ctx context.Context, host string, before time.Time) (bool, error) {
	if tx.Space.UpdatedAt.After(before) {
		return false, nil
	}
	if tx.Space.Host != host { // it has moved on
		return true, nil
	}
	last, _, err := tx.LastProvisioned(ctx, tx.Space.ID)
	return last.SaveError == "" && !last.EndedAt.After(before) && tx.idle(ctx) == nil, err
}

// SetChecker names the agent that reviews every other agent's run in a space, or with no name, none.
func (s *Service) SetChecker(ctx context.Context, spaceID, name string) (space run.Space, err error) {
	err = s.InSpace(ctx, spaceID, func(tx SpaceTx) (err error) {
		var checker team.Agent
		if name != "" {
			checker, err = FindAgent(ctx, tx.Reader, tx.Workspace.ID, name)
		}
		tx.Space.CheckerID = checker.ID
		space = *tx.Space
		return err
	})
	return space, err
}
