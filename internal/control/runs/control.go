package runs

import (
	"cmp"
	"context"
	"errors"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

// Stop asks for the end of a run's chain, and returns its last attempt. One that has ended stays as it is.
func (s *Service) Stop(ctx context.Context, r run.Run, by string) (run.Run, error) {
	return s.InChain(ctx, r, func(tx SpaceTx, last run.Run) (run.Run, error) {
		return last, tx.StopChain(ctx, last.ChainID, by)
	})
}

// StopChain stops a chain of this space, if there is one and it is open.
func (tx SpaceTx) StopChain(ctx context.Context, chainID, by string) error {
	last, err := tx.LastAttempt(ctx, chainID)
	if errors.Is(err, store.ErrNotFound) || (err == nil && last.Closed()) {
		return nil
	}
	if err == nil {
		_, err = tx.control(ctx, last, func(r *run.Run) { r.StoppedBy = cmp.Or(r.StoppedBy, by) })
	}
	return err
}

// Pause holds a chain at its next clean boundary.
func (s *Service) Pause(ctx context.Context, r run.Run, by string) (run.Run, error) {
	return s.InChain(ctx, r, func(tx SpaceTx, last run.Run) (run.Run, error) {
		if last.Closed() {
			return last, run.Invalidf("run %s has ended, so there is nothing to pause", run.ShortID(last.ID))
		}
		return tx.control(ctx, last, pause(by))
	})
}

// Resume lets a paused chain go on.
func (s *Service) Resume(ctx context.Context, r run.Run) (run.Run, error) {
	return s.InChain(ctx, r, func(tx SpaceTx, last run.Run) (run.Run, error) {
		switch {
		case last.Closed():
			return last, run.Invalidf("run %s has ended: go on with `dispatch run --space %s`", run.ShortID(last.ID), last.SpaceName)
		case tx.Space.TakeOver != nil:
			return last, run.Invalidf("%s has taken the space over: `dispatch handback %s` resumes the run", tx.Space.TakeOver.By, last.SpaceName)
		}
		return tx.control(ctx, last, resume)
	})
}

func pause(by string) func(*run.Run) {
	return func(r *run.Run) { r.PausedBy = cmp.Or(r.PausedBy, by) }
}

func resume(r *run.Run) { r.PausedBy, r.Paused = "", false }

// control changes an open run and all the subagents below it, and tells their drivers.
func (tx SpaceTx) control(ctx context.Context, r run.Run, change func(*run.Run)) (run.Run, error) {
	tx.Notify(store.ControlTopic(r.ChainID))
	r, err := tx.UpdateRun(ctx, r.ID, change)
	if err == nil && r.StoppedBy != "" {
		// The row reaches the driver at once. The cancellation reaches a workflow that sleeps on a timer.
		err = tx.Enqueue(ctx, store.OutboxMessage{RunID: r.ID, Kind: store.CancelWorkflow})
	}
	if err != nil {
		return r, err
	}
	children, err := tx.OpenSubagents(ctx, r.ID)
	for _, child := range children {
		if err == nil {
			_, err = tx.control(ctx, child, change)
		}
	}
	return r, err
}

// Steer queues a message for a run's chain or, if that has ended, starts the next run with it.
// After a stop, or with no budget left, the message is held in the conversation and starts nothing.
// It returns the run that will take the message, or else the one that it was for. The same messageID is only ever stored once.
func (s *Service) Steer(ctx context.Context, r run.Run, messageID, text string, caller Caller) (run.Run, error) {
	if err := run.ValidateMessage(text); err != nil {
		return r, err
	}
	return s.InChain(ctx, r, func(tx SpaceTx, last run.Run) (run.Run, error) {
		next := continuation(last, run.DerivedID(messageID, "run"))
		for _, id := range []string{messageID, run.DerivedID(next.ID, "task")} {
			if m, err := tx.Message(ctx, id); err == nil {
				return tx.LastAttempt(ctx, m.ChainID)
			} else if !errors.Is(err, store.ErrNotFound) {
				return last, err
			}
		}
		m, d, err := ReadMessage(tx.Workspace, caller.Name, text)
		switch m.ID = messageID; {
		case err != nil:
			return last, err
		case !d.IsTask():
			return last, run.Invalidf("/%s is for the space, not for a run: send it with `dispatch send --space %s`", d.Kind, last.SpaceName)
		case last.Compaction:
			return last, run.Invalidf("run %s only summarises the conversation: send the message with `dispatch send --space %s`", run.ShortID(last.ID), last.SpaceName)
		case last.Subagent():
			return last, run.Invalidf("run %s is a subagent: steer its parent, %s", run.ShortID(last.ID), run.ShortID(last.Terms.Ancestors[0]))
		}
		// Nobody speaks through a run that has another's rights.
		ActFor(&next, caller)
		if !last.Closed() && last.StoppedBy == "" && next.ActingUserID == last.ActingUserID {
			return last, tx.queue(ctx, last, m)
		}
		allowed, err := tx.mayContinue(ctx, last)
		if err != nil {
			return last, err
		}
		if !allowed {
			return tx.holdSteer(ctx, last, m)
		}
		err = s.Start(ctx, tx, &next, m, caller)
		return next, err
	})
}

// maxQueued bounds the messages that wait for one chain.
const maxQueued = 1000

func (tx SpaceTx) queue(ctx context.Context, r run.Run, m run.Message) error {
	queued, err := tx.QueuedMessages(ctx, r.ChainID)
	if err != nil {
		return err
	}
	if len(queued) >= maxQueued {
		return run.Invalidf("%d messages already wait for run %s: let the agent take them first", maxQueued, run.ShortID(r.ID))
	}
	if _, err := tx.UpdateRun(ctx, r.ID, func(r *run.Run) { r.Hops, r.Root = 0, "" }); err != nil {
		return err
	}
	m.ChainID, m.Turn, m.Queued = r.ChainID, r.Turn, true
	return tx.AddMessage(ctx, tx.Space, m)
}
