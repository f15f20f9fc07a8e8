package runs

import (
	"context"
	"fmt"

	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/transcript"
)

// publishCompletion publishes the domain event for a closed attempt. It is marked final unless a recovery follows.
func (tx SpaceTx) publishCompletion(r run.Run) {
	if r.OnlyReplays() {
		return // It must set off no trigger and no webhook.
	}
	completed := automation.EventOfRun(r.Log, automation.AgentRunCompleted, r.Outcome()+": "+r.Summary)
	completed.Verdict = &r.Verdict
	completed.Final = new(r.NextRunID == "")
	completed.CostMicros = r.CostMicros
	tx.Publish(completed)
	if proposed, waits := automation.EventOfPlan(r.Log); waits {
		tx.Publish(proposed)
	}
}

// storeReply stores what a run's agent said as a message. If that joins the conversation, it publishes a domain event for it.
func (tx SpaceTx) storeReply(ctx context.Context, r run.Run, reply string) error {
	if reply == "" {
		return nil
	}
	message := run.Message{
		ID:        run.ReplyID(r.ID),
		Turn:      r.Turn,
		ChainID:   r.ChainID,
		Author:    r.AgentName,
		FromAgent: true,
		Unlisted:  r.Aside() || r.OnlyReplays(),
		Text:      reply,
	}
	if !message.Unlisted {
		received := automation.EventOfRun(r.Log, automation.MessageReceived, reply)
		received.MessageID = message.ID
		tx.Publish(received)
	}
	return tx.AddMessage(ctx, tx.Space, message)
}

// endChain does everything that follows when a chain's last attempt has closed. stoppedBy is who asked for a stop,
// even if that came after the agent had finished. After a stop no other run is started.
func (s *Service) endChain(ctx context.Context, tx SpaceTx, last run.Run, output *transcript.Transcript, stoppedBy string) error {
	stopped := stoppedBy != ""
	if err := tx.dequeueTask(ctx, last); err != nil {
		return err
	}
	if err := s.settleLateMessages(ctx, tx, last, stopped); err != nil {
		return err
	}
	if err := s.Automation.ChainEnded(ctx, tx, last, stoppedBy); err != nil {
		return err
	}
	if err := tx.recordBudgetIncidents(ctx, last); err != nil {
		return err
	}
	if last.Compaction {
		tx.keepDigest(last, output.LastWords())
	}
	if !stopped && !last.Aside() && !last.OnlyReplays() {
		if err := s.Automation.WakeOthers(ctx, tx, last, output.LastWords()); err != nil {
			return err
		}
	}
	// This comes last, because the runs that were started above copy the chain's keys.
	return s.Keys.Forget(ctx, tx.Tx, last.ChainID)
}

// dequeueTask marks the task of an ended chain as no longer waiting for an agent.
//
// If the run was stopped before any agent saw the task, the task also leaves the conversation, or the next agent
// would take it for an open request. The exception is a late steering message: it became this run's task only by
// chance, so stopping the run does not withdraw it.
func (tx SpaceTx) dequeueTask(ctx context.Context, last run.Run) error {
	task, err := tx.Message(ctx, last.MessageID)
	if err != nil {
		return fmt.Errorf("read the task of run %s: %w", run.ShortID(last.ID), err)
	}
	wasLateMessage := last.ChainID == continuationID(task.ID)
	if task.Queued && last.StoppedBy != "" && !wasLateMessage {
		task.Unlisted = true
	}
	task.Queued = false
	return tx.PutMessage(ctx, task)
}
