package runs

import (
	"context"
	"errors"

	"github.com/google/uuid"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

// Hold keeps runs out of an idle space while change works on its files, and then adds change's report to the conversation.
// After a crash the space stays held, until a hand-back.
func (s *Service) Hold(ctx context.Context, spaceID, by string, change func() (report string, err error)) error {
	hold := run.TakeOver{ID: uuid.NewString(), By: by}
	err := s.InSpace(ctx, spaceID, func(tx SpaceTx) error {
		err := tx.idle(ctx)
		tx.Space.TakeOver = &hold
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
	err = s.InSpace(ctx, spaceID, func(tx SpaceTx) error {
		if tx.Space.Host == "" {
			return run.Invalidf("the space %s has no worktree yet: take it over once its first run has started", tx.Space.Name)
		}
		if tx.Space.TakeOver == nil {
			tx.Space.TakeOver = &run.TakeOver{ID: uuid.NewString(), By: by}
		}
		space = *tx.Space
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
	return s.InSpace(ctx, spaceID, func(tx SpaceTx) error {
		if tx.Space.TakeOver == nil || tx.Space.TakeOver.ID != hold.ID {
			return nil
		}
		tx.Space.TakeOver = nil
		m := run.Message{ID: hold.ID, Author: hold.By, Text: report}
		r, busy, err := holder(ctx, tx.Reader, spaceID)
		if err != nil {
			return err
		}
		if busy {
			if _, err := tx.control(ctx, r, resume); err != nil {
				return err
			}
			if err := wakeIfQueued(ctx, tx.Tx, r); err != nil {
				return err
			}
		}
		switch {
		case report == "":
			return nil
		case busy && !r.Compaction:
			return tx.queue(ctx, r, m)
		}
		// A turn of its own, so that a resumed session has not seen it yet.
		tx.Space.Turns++
		m.Turn = tx.Space.Turns
		return tx.AddMessage(ctx, tx.Space, m)
	})
}
