package runs

import (
	"context"
	"fmt"

	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/run"
)

// A late message is a steering message that its run ended without taking. It starts the next run, called a
// continuation, on what is left of the same budget. After a stop, or with no budget left, the message is held
// instead: it joins the conversation and starts nothing.

// continuationID returns the id of the run that a late message starts.
func continuationID(messageID string) string { return run.DerivedID(messageID, "run") }

// continuation returns the new run that takes a late message in place of r. A message brings no budget of its own,
// so the continuation spends from the same budget as any other run that r causes.
func continuation(r run.Run, id string) run.Run {
	next := Successor(r, id)
	next.Terms.Ceiling = r.Origin().Ceiling
	return next
}

// mayStartContinuation reports whether a message that came too late for r may start another run.
func (tx SpaceTx) mayStartContinuation(ctx context.Context, r run.Run) (bool, error) {
	if r.StoppedBy != "" || r.ErrorFamily == run.BudgetExceeded {
		return false, nil
	}
	ceiling := r.Origin().Ceiling
	if ceiling.BudgetID == "" {
		return true, nil
	}
	status, err := BudgetStatus(ctx, tx.Reader, ceiling.BudgetID)
	if err != nil {
		return false, err
	}
	if status == automation.Cancelled || status == automation.Paused {
		return false, nil
	}
	spent, err := tx.BudgetSpent(ctx, ceiling.BudgetID)
	if err != nil {
		return false, fmt.Errorf("read what run %s has left to spend: %w", run.ShortID(r.ID), err)
	}
	return ceiling.Exceeded(spent) == nil, nil
}

// settleLateMessages either starts a continuation for the messages that r's chain ended without taking, or holds them.
// stopRequested is also set for a stop that came when the agent had already finished.
func (s *Service) settleLateMessages(ctx context.Context, tx SpaceTx, r run.Run, stopRequested bool) error {
	late, err := tx.QueuedMessages(ctx, r.ChainID)
	if err != nil {
		return fmt.Errorf("list the messages that wait for run %s: %w", run.ShortID(r.ID), err)
	}
	if len(late) == 0 {
		return nil
	}
	allowed, err := tx.mayStartContinuation(ctx, r)
	if err != nil {
		return err
	}
	if allowed && !stopRequested {
		return s.continueWith(ctx, tx, r, late)
	}
	for _, message := range late {
		if err := tx.PutMessage(ctx, tx.heldAfter(r.Turn, message)); err != nil {
			return err
		}
	}
	r.HeldMessages += len(late)
	return tx.PutRun(ctx, r)
}

// continueWith hands r's late messages to a new run, whose task is the first of them.
func (s *Service) continueWith(ctx context.Context, tx SpaceTx, r run.Run, late []run.Message) error {
	next := continuation(r, continuationID(late[0].ID))
	if err := s.enqueue(ctx, tx, &next, &late[0]); err != nil {
		return err
	}
	for _, message := range late {
		message.ChainID = next.ChainID
		message.Turn = next.Turn
		if err := tx.PutMessage(ctx, message); err != nil {
			return err
		}
	}
	r.FollowedBy = next.ID
	if err := tx.PutRun(ctx, r); err != nil {
		return err
	}
	return tx.CopyCallerKey(ctx, r.ChainID, next.ChainID)
}

// holdSteer adds a new message for the locked run r to the conversation, without starting a run. It returns the updated r.
func (tx SpaceTx) holdSteer(ctx context.Context, r run.Run, message run.Message) (run.Run, error) {
	if err := tx.refuseIfDeleted(); err != nil {
		return r, err
	}
	current, busy, err := holder(ctx, tx.Reader, tx.Space.ID)
	if err != nil {
		return r, err
	}
	turn := tx.Space.Turns
	if busy {
		turn = current.Turn
	}
	message.ChainID = r.ChainID
	if err := tx.AddMessage(ctx, tx.Space, tx.heldAfter(turn, message)); err != nil {
		return r, err
	}
	r.HeldMessages++
	return r, tx.PutRun(ctx, r)
}

// heldAfter moves a held message into the turn right after the given one, so that the next run sees it.
//
// It cannot stay in the turn that it missed, because a resumed session is only told of the turns after its last.
// Nor can it go to the end of the queue, because a run that is already queued is told of no turn after its own.
func (tx SpaceTx) heldAfter(turn int64, message run.Message) run.Message {
	message.Turn = turn + 1
	message.Queued = false
	message.Held = true
	tx.Space.Turns = max(tx.Space.Turns, message.Turn)
	return message
}
