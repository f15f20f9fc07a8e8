package lifecycle

import (
	"cmp"
	"context"

	"github.com/dispatch/dispatch/internal/run"
	"github.com/dispatch/dispatch/internal/transcript"
)

// announce publishes the end of an attempt and, once its reply is stored, that too.
func (tx locked) announce(ctx context.Context, r run.Run, reply string) error {
	completed := r.Notice(run.AgentRunCompleted, r.Outcome()+": "+r.Summary)
	completed.Verdict, completed.Final, completed.CostMicros = &r.Verdict, new(r.NextRunID == ""), r.CostMicros
	tx.Publish(completed)
	if reply == "" {
		return nil
	}
	m := run.Message{ID: run.ReplyID(r.ID), Turn: r.Turn, ChainID: r.ChainID, Author: r.AgentName, FromAgent: true, Unlisted: r.Aside(), Text: reply}
	if !m.Unlisted {
		received := r.Notice(run.MessageReceived, reply)
		received.MessageID = m.ID
		tx.Publish(received)
	}
	return tx.AddMessage(ctx, tx.space, m)
}

// endChain does all that follows from a chain's last attempt, and forgets the caller's key.
func (s *Service) endChain(ctx context.Context, tx locked, r run.Run, t *transcript.Transcript) error {
	task, err := tx.Message(ctx, r.MessageID)
	if err != nil {
		return err
	}
	// A task that was withdrawn before any agent saw it must not reach the next one as an open request.
	task.Unlisted, task.Queued = task.Unlisted || (task.Queued && r.StoppedBy != ""), false
	if err := tx.PutMessage(ctx, task); err != nil {
		return err
	}
	if err := tx.passOn(ctx, r); err != nil {
		return err
	}
	for _, react := range []func(context.Context, run.Run) error{tx.settleTicket, tx.pauseGoal, tx.evaluateBudget} {
		if err := react(ctx, r); err != nil {
			return err
		}
	}
	if r.Compaction {
		tx.keepDigest(r, t.LastWords())
	}
	if r.Delivered && !r.Aside() {
		if err := s.wakeMentioned(ctx, tx, r, t.LastWords()); err != nil {
			return err
		}
	}
	if r.Status == run.Completed && !r.Aside() {
		if err := s.wakeChecker(ctx, tx, r); err != nil {
			return err
		}
	}
	return s.Keys.Forget(ctx, tx.Tx, r.ChainID)
}

// passOn hands the messages that came too late for a chain to a new run.
func (tx locked) passOn(ctx context.Context, r run.Run) error {
	late, err := tx.QueuedMessages(ctx, r.ChainID)
	if err != nil || len(late) == 0 {
		return err
	}
	next := successor(r, run.DerivedID(late[0].ID, "run"))
	if err := tx.enqueue(ctx, &next, &late[0]); err != nil {
		return err
	}
	for _, m := range late {
		m.ChainID, m.Turn = next.ChainID, next.Turn
		if err := tx.PutMessage(ctx, m); err != nil {
			return err
		}
	}
	r.FollowedBy = next.ID
	return cmp.Or(tx.PutRun(ctx, r), tx.CopyCallerKey(ctx, r.ChainID, next.ChainID))
}
