package runs

import (
	"context"

	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/transcript"
)

// announce publishes the end of an attempt and, once its reply is stored, that too.
func (tx SpaceTx) announce(ctx context.Context, r run.Run, reply string) error {
	completed := automation.EventOfRun(r.Log, automation.AgentRunCompleted, r.Outcome()+": "+r.Summary)
	completed.Verdict, completed.Final, completed.CostMicros = &r.Verdict, new(r.NextRunID == ""), r.CostMicros
	tx.Publish(completed)
	if reply == "" {
		return nil
	}
	m := run.Message{ID: run.ReplyID(r.ID), Turn: r.Turn, ChainID: r.ChainID, Author: r.AgentName, FromAgent: true, Unlisted: r.Aside(), Text: reply}
	if !m.Unlisted {
		received := automation.EventOfRun(r.Log, automation.MessageReceived, reply)
		received.MessageID = m.ID
		tx.Publish(received)
	}
	return tx.AddMessage(ctx, tx.Space, m)
}

// endChain does all that follows from a chain's last attempt, and forgets the caller's key.
// stoppedBy is who asked for a stop, even one that came when the agent had finished. After a stop nobody is woken.
func (s *Service) endChain(ctx context.Context, tx SpaceTx, r run.Run, t *transcript.Transcript, stoppedBy string) error {
	if err := tx.settleTask(ctx, r); err != nil {
		return err
	}
	if err := s.settleLateMessages(ctx, tx, r, stoppedBy != ""); err != nil {
		return err
	}
	if err := s.Automation.ChainEnded(ctx, tx, r, stoppedBy); err != nil {
		return err
	}
	if err := tx.evaluateBudget(ctx, r); err != nil {
		return err
	}
	if r.Compaction {
		tx.keepDigest(r, t.LastWords())
	}
	if stoppedBy == "" && !r.Aside() {
		if err := s.Automation.WakeOthers(ctx, tx, r, t.LastWords()); err != nil {
			return err
		}
	}
	return s.Keys.Forget(ctx, tx.Tx, r.ChainID)
}

// settleTask takes an ended chain's task off its queue. A task that was withdrawn before any agent saw it must not
// reach the next one as an open request. A late steer is not withdrawn with the run that it happened to start.
func (tx SpaceTx) settleTask(ctx context.Context, r run.Run) error {
	task, err := tx.Message(ctx, r.MessageID)
	if err != nil {
		return err
	}
	lateSteer := r.ChainID == run.DerivedID(task.ID, "run")
	if task.Queued && r.StoppedBy != "" && !lateSteer {
		task.Unlisted = true
	}
	task.Queued = false
	return tx.PutMessage(ctx, task)
}
