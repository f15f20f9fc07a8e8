package runs

import (
	"context"
	"errors"

	"github.com/google/uuid"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

// Hold keeps runs out of an idle space while change works on its files, and then adds change's report to the
// conversation. It is a take-over by the server itself. After a crash the space stays taken over until a hand-back.
func (s *Service) Hold(ctx context.Context, spaceID, by string, change func() (report string, err error)) error {
	takeOver := run.TakeOver{ID: uuid.NewString(), By: by}
	if err := s.hold(ctx, spaceID, takeOver); err != nil {
		return err
	}
	report, changeErr := change()
	// The space must be released even if the caller has gone.
	handBackErr := s.HandBack(context.WithoutCancel(ctx), spaceID, takeOver, report)
	return errors.Join(changeErr, handBackErr)
}

// hold records a take-over by the server itself. It refuses a space that is not idle.
func (s *Service) hold(ctx context.Context, spaceID string, takeOver run.TakeOver) error {
	return s.InSpace(ctx, spaceID, func(tx SpaceTx) error {
		if err := tx.requireIdle(ctx); err != nil {
			return err
		}
		tx.Space.TakeOver = &takeOver
		return nil
	})
}

// TakeOver reserves a space for a person. It pauses the space's run, if there is one, and returns once no agent is
// at work there. Taking over a space that is already taken over joins that take-over.
func (s *Service) TakeOver(ctx context.Context, spaceID, by string) (run.Space, error) {
	var space run.Space
	err := s.InSpace(ctx, spaceID, func(tx SpaceTx) error {
		if tx.Space.Host == "" {
			return run.Invalidf("the space %s has no worktree yet: take it over once its first run has started", tx.Space.Name)
		}
		if err := tx.refuseDuringSync(); err != nil {
			return err
		}
		if tx.Space.TakeOver == nil {
			tx.Space.TakeOver = &run.TakeOver{ID: uuid.NewString(), By: by}
		}
		space = *tx.Space

		live, busy, err := holder(ctx, tx.Reader, spaceID)
		if err != nil {
			return err
		}
		if !busy {
			return nil
		}
		_, err = tx.pause(ctx, live, by)
		return err
	})
	if err != nil {
		return space, err
	}
	return space, s.awaitStandstill(ctx, spaceID)
}

// awaitStandstill returns once a space has no open run, or one whose agent is paused or has not started.
func (s *Service) awaitStandstill(ctx context.Context, spaceID string) error {
	for {
		r, busy, err := holder(ctx, s.DB.Reader, spaceID)
		if err != nil {
			return err
		}
		if !busy {
			return nil
		}
		runID := r.ID
		atRest := func() (bool, error) {
			r, err = s.DB.Run(ctx, runID)
			if err != nil {
				return false, err
			}
			return r.Status != run.Running || r.Paused, nil
		}
		if err := s.DB.Await(ctx, atRest, store.RunTopic(runID)); err != nil {
			return err
		}
		// If the run has closed, another attempt may have followed it, so the space is checked again.
		if !r.Closed() {
			return nil
		}
	}
}

// HandBack ends a take-over, and resumes the space's run. It does nothing if that take-over has already ended.
// The report of what changed, if there is one, goes to the live agent, or else into the conversation.
func (s *Service) HandBack(ctx context.Context, spaceID string, takeOver run.TakeOver, report string) error {
	return s.InSpace(ctx, spaceID, func(tx SpaceTx) error {
		if tx.Space.TakeOver == nil || tx.Space.TakeOver.ID != takeOver.ID {
			return nil
		}
		tx.Space.TakeOver = nil

		live, busy, err := holder(ctx, tx.Reader, spaceID)
		if err != nil {
			return err
		}
		if busy {
			if _, err := tx.resume(ctx, live); err != nil {
				return err
			}
			if err := wakeIfQueued(ctx, tx.Tx, live); err != nil {
				return err
			}
		}
		if report == "" {
			return nil
		}

		message := run.Message{ID: takeOver.ID, Author: takeOver.By, Text: report}
		if busy && !live.Compaction {
			return tx.queueMessage(ctx, live, message)
		}
		// The report gets a turn of its own, because a resumed session is only told of the turns after its last.
		tx.Space.Turns++
		message.Turn = tx.Space.Turns
		return tx.AddMessage(ctx, tx.Space, message)
	})
}
