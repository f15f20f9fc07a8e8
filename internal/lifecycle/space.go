package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/dispatch/dispatch/internal/run"
	"github.com/dispatch/dispatch/internal/store"
)

// holder returns the open run whose turn it is, if there is one.
func holder(ctx context.Context, db store.Reader, spaceID string) (r run.Run, found bool, err error) {
	r, err = db.Holder(ctx, spaceID)
	if errors.Is(err, store.ErrNotFound) {
		return r, false, nil
	}
	return r, err == nil, err
}

// idle refuses a space that a run or a human has.
func (tx locked) idle(ctx context.Context) error {
	r, busy, err := holder(ctx, tx.Reader, tx.space.ID)
	switch {
	case busy:
		return run.Invalidf("run %s is %s in the space %s: wait for it, or `dispatch stop %[1]s`", run.ShortID(r.ID), r.Status, tx.space.Name)
	case tx.space.TakeOver != nil:
		return run.Invalidf("%s has taken the space over: `dispatch handback %s` first", tx.space.TakeOver.By, tx.space.Name)
	}
	return err
}

// DeleteSpace marks an idle space as deleted. reclaim runs while nothing can start there, and must be quick.
func (s *Service) DeleteSpace(ctx context.Context, spaceID string, reclaim func() error) error {
	return s.inSpace(ctx, spaceID, func(tx locked) error {
		if err := tx.idle(ctx); err != nil {
			return err
		}
		tx.space.Deleted = true
		return reclaim()
	})
}

// Evict has the folder of a space that has not been used since before saved, and then reclaimed. The next run there rebuilds it.
// The save is for what no run's has: a person's edits in the folder itself, or those of a take-over whose own save failed.
func (s *Service) Evict(ctx context.Context, spaceID string, before time.Time, save, reclaim func() error) error {
	space, err := s.DB.Space(ctx, spaceID)
	if err != nil || (!space.Deleted && space.UpdatedAt.After(before)) {
		return err
	}
	if space.Deleted { // through another host
		return reclaim()
	}
	// A save is too slow for the space's lock, so the question is put again after it.
	var unused bool
	err = s.inSpace(ctx, spaceID, func(tx locked) (err error) {
		unused, err = tx.unusedOn(ctx, s.Host, before)
		return err
	})
	if err != nil || !unused {
		return err
	}
	if err := save(); err != nil {
		return fmt.Errorf("the space %s keeps its worktrees, which cannot be saved: %w", space.Name, err)
	}
	return s.inSpace(ctx, spaceID, func(tx locked) error {
		if unused, err := tx.unusedOn(ctx, s.Host, before); err != nil || !unused {
			return err
		}
		if tx.space.Host == s.Host {
			if err := tx.ForgetSessions(ctx, spaceID); err != nil {
				return err
			}
		}
		return reclaim()
	})
}

// unusedOn reports whether the space's folder on a host has had no use since before, and holds no run's unsaved work.
func (tx locked) unusedOn(ctx context.Context, host string, before time.Time) (bool, error) {
	if tx.space.UpdatedAt.After(before) {
		return false, nil
	}
	if tx.space.Host != host { // it has moved on
		return true, nil
	}
	last, found, err := tx.LastProvisioned(ctx, tx.space.ID)
	return found && last.SaveError == "" && !last.EndedAt.After(before) && tx.idle(ctx) == nil, err
}

// SetChecker names the agent that reviews every other agent's run in a space, or with no name, none.
func (s *Service) SetChecker(ctx context.Context, spaceID, name string) (space run.Space, err error) {
	err = s.inSpace(ctx, spaceID, func(tx locked) (err error) {
		var checker run.Agent
		if name != "" {
			checker, err = FindAgent(ctx, tx.Reader, tx.workspace.ID, name)
		}
		tx.space.CheckerID = checker.ID
		space = *tx.space
		return err
	})
	return space, err
}

// Hold keeps runs out of an idle space while change works on its files, and then adds change's report to the conversation.
// After a crash the space stays held, until a hand-back.
func (s *Service) Hold(ctx context.Context, spaceID, by string, change func() (report string, err error)) error {
	hold := run.TakeOver{ID: uuid.NewString(), By: by}
	err := s.inSpace(ctx, spaceID, func(tx locked) error {
		err := tx.idle(ctx)
		tx.space.TakeOver = &hold
		return err
	})
	if err != nil {
		return err
	}
	report, err := change()
	return errors.Join(err, s.HandBack(context.WithoutCancel(ctx), spaceID, hold, report))
}

// TakeOver holds a space for a human, and returns once its agent, if it has one, stands still.
// Taking over a space that is already held joins that hold.
func (s *Service) TakeOver(ctx context.Context, spaceID, by string) (space run.Space, err error) {
	err = s.inSpace(ctx, spaceID, func(tx locked) error {
		if tx.space.Host == "" {
			return run.Invalidf("the space %s has no worktree yet: take it over once its first run has started", tx.space.Name)
		}
		if tx.space.TakeOver == nil {
			tx.space.TakeOver = &run.TakeOver{ID: uuid.NewString(), By: by}
		}
		space = *tx.space
		r, busy, err := holder(ctx, tx.Reader, spaceID)
		if busy {
			_, err = tx.control(ctx, r, pause(by))
		}
		return err
	})
	for still := false; err == nil && !still; {
		still, err = s.awaitStandstill(ctx, spaceID)
	}
	return space, err
}

// awaitStandstill reports false if the space's run closed, since another attempt may have followed it.
func (s *Service) awaitStandstill(ctx context.Context, spaceID string) (bool, error) {
	r, busy, err := holder(ctx, s.DB.Reader, spaceID)
	if !busy {
		return true, err
	}
	err = s.DB.Await(ctx, func() (done bool, err error) {
		r, err = s.DB.Run(ctx, r.ID)
		return r.Closed() || r.Paused || r.Status == run.Pending, err
	}, store.RunTopic(r.ID))
	return !r.Closed(), err
}

// HandBack ends a take-over. The report, if there is one, goes to the live agent, or else into the conversation.
func (s *Service) HandBack(ctx context.Context, spaceID string, hold run.TakeOver, report string) error {
	return s.inSpace(ctx, spaceID, func(tx locked) error {
		if tx.space.TakeOver == nil || tx.space.TakeOver.ID != hold.ID {
			return nil
		}
		tx.space.TakeOver = nil
		m := run.Message{ID: hold.ID, Author: hold.By, Text: report}
		r, busy, err := holder(ctx, tx.Reader, spaceID)
		if busy {
			_, err = tx.control(ctx, r, resume)
		}
		switch {
		case err != nil || report == "":
			return err
		case busy:
			return tx.queue(ctx, r, m)
		}
		// A turn of its own, so that a resumed session has not seen it yet.
		tx.space.Turns++
		m.Turn = tx.space.Turns
		return tx.AddMessage(ctx, tx.space, m)
	})
}
