package runs

import (
	"context"
	"fmt"

	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/run"
)

// A late message is a steer that its run ended without taking. It starts the next run, on what is left of the
// same budget. After a stop, or with no budget left, it is held: it joins the conversation and starts nothing.

// continuation is the pending run that takes a steer in place of r. A steer never brings money of its own:
// the run spends from the same budget as any other that r causes.
func continuation(r run.Run, id string) run.Run {
	next := Successor(r, id)
	next.Terms.Ceiling = r.Origin().Ceiling
	return next
}

// mayContinue reports whether a steer that r will not take may start another run.
func (tx SpaceTx) mayContinue(ctx context.Context, r run.Run) (bool, error) {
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

// settleLateMessages starts a run for the messages that r's chain ended without taking, or holds them.
// stopRequested is also set for a stop that came when the agent had already finished.
func (s *Service) settleLateMessages(ctx context.Context, tx SpaceTx, r run.Run, stopRequested bool) error {
	late, err := tx.QueuedMessages(ctx, r.ChainID)
	if err != nil {
		return fmt.Errorf("list the messages that wait for run %s: %w", run.ShortID(r.ID), err)
	}
	if len(late) == 0 {
		return nil
	}
	allowed, err := tx.mayContinue(ctx, r)
	if err != nil {
		return err
	}
	if allowed && !stopRequested {
		return s.continueWith(ctx, tx, r, late)
	}
	for _, m := range late {
		if err := tx.PutMessage(ctx, tx.heldAfter(r.Turn, m)); err != nil {
			return err
		}
	}
	r.HeldMessages += len(late)
	return tx.PutRun(ctx, r)
}

// continueWith hands r's late messages to a new run, whose task is the first of them.
func (s *Service) continueWith(ctx context.Context, tx SpaceTx, r run.Run, late []run.Message) error {
	next := continuation(r, run.DerivedID(late[0].ID, "run"))
	if err := s.enqueue(ctx, tx, &next, &late[0]); err != nil {
		return err
	}
	for _, m := range late {
		m.ChainID, m.Turn = next.ChainID, next.Turn
		if err := tx.PutMessage(ctx, m); err != nil {
			return err
		}
	}
	r.FollowedBy = next.ID
	if err := tx.PutRun(ctx, r); err != nil {
		return err
	}
	return tx.CopyCallerKey(ctx, r.ChainID, next.ChainID)
}

// holdSteer adds a new steer for r, which is locked, to the conversation. It returns r as it then stands.
func (tx SpaceTx) holdSteer(ctx context.Context, r run.Run, m run.Message) (run.Run, error) {
	if tx.Space.Deleted {
		return r, run.Invalidf("the space %s has been deleted: start a new run", tx.Space.Name)
	}
	current, busy, err := holder(ctx, tx.Reader, tx.Space.ID)
	if err != nil {
		return r, err
	}
	turn := tx.Space.Turns
	if busy {
		turn = current.Turn
	}
	m.ChainID = r.ChainID
	if err := tx.AddMessage(ctx, tx.Space, tx.heldAfter(turn, m)); err != nil {
		return r, err
	}
	r.HeldMessages++
	return r, tx.PutRun(ctx, r)
}

// heldAfter returns m as a part of the conversation that the first run after a turn is given.
// A resumed session is told only of the turns after its last, so m cannot stay in the turn that it missed.
// It joins the very next one, since a run that is already queued is told of no turn after its own.
func (tx SpaceTx) heldAfter(turn int64, m run.Message) run.Message {
	m.Turn, m.Queued = turn+1, false
	tx.Space.Turns = max(tx.Space.Turns, m.Turn)
	return m
}
