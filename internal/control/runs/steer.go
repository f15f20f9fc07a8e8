package runs

import (
	"context"
	"errors"
	"fmt"

	"github.com/dispatch/dispatch/internal/core/directive"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

// maxQueuedMessages bounds the messages that wait for one chain.
const maxQueuedMessages = 1000

// Steer queues a message for the agent of a run's chain. If the chain has ended, the message starts the next run.
// After a stop, or with no budget left, the message is held: it joins the conversation and starts nothing.
//
// Steer returns the run that will take the message or, if the message is held, the run that it was meant for.
// Calling it again with the same messageID stores nothing new. attachments are the ids of uploaded files.
func (s *Service) Steer(ctx context.Context, r run.Run, messageID, text string, caller Caller, attachments ...string) (run.Run, error) {
	if err := run.ValidateMessage(text); err != nil {
		return r, err
	}
	return s.InChain(ctx, r, func(tx SpaceTx, last run.Run) (run.Run, error) {
		earlier, found, err := tx.findSteer(ctx, messageID)
		if err != nil {
			return last, err
		}
		if found {
			return tx.LastAttempt(ctx, earlier.ChainID)
		}

		message, command, err := ReadMessage(tx.Workspace, caller.Name, text)
		if err != nil {
			return last, err
		}
		if err := checkSteerable(last, command); err != nil {
			return last, err
		}
		message.ID = messageID
		if err := tx.Attach(ctx, &message, attachments); err != nil {
			return last, err
		}

		next := continuation(last, continuationID(messageID))
		ActFor(&next, caller)
		// A message from another user gets a run of its own. In the live run it would be acted on with that run's rights.
		sameUser := next.ActingUserID == last.ActingUserID
		if sameUser && last.May(run.OpTakeMessage) {
			return last, tx.queueMessage(ctx, last, message)
		}

		allowed, err := tx.mayStartContinuation(ctx, last)
		if err != nil {
			return last, err
		}
		if !allowed {
			return tx.holdSteer(ctx, last, message)
		}
		err = s.Start(ctx, tx, &next, message, caller)
		return next, err
	})
}

// findSteer looks for a steering message that an earlier call of Steer has stored, either under its own id or as
// the task of the run that it started.
func (tx SpaceTx) findSteer(ctx context.Context, messageID string) (message run.Message, found bool, err error) {
	for _, id := range []string{messageID, taskID(continuationID(messageID))} {
		message, err := tx.Message(ctx, id)
		if errors.Is(err, store.ErrNotFound) {
			continue
		}
		if err != nil {
			return message, false, fmt.Errorf("look for an earlier copy of the message: %w", err)
		}
		return message, true, nil
	}
	return run.Message{}, false, nil
}

// checkSteerable refuses a command that is not meant for a run, and a run that takes no steering messages.
func checkSteerable(r run.Run, command directive.Directive) error {
	switch {
	case !command.IsTask():
		return run.Invalidf("/%s is for the space, not for a run: send it with `dispatch send --space %s`", command.Kind, r.SpaceName)
	case r.Compaction:
		return run.Invalidf("run %s only summarises the conversation: send the message with `dispatch send --space %s`", run.ShortID(r.ID), r.SpaceName)
	case r.Subagent():
		return run.Invalidf("run %s is a subagent: steer its parent, %s", run.ShortID(r.ID), run.ShortID(r.Terms.Ancestors[0]))
	}
	return nil
}

// queueMessage stores a person's message for the agent of an open run, whose driver passes it on.
func (tx SpaceTx) queueMessage(ctx context.Context, r run.Run, message run.Message) error {
	queued, err := tx.QueuedMessages(ctx, r.ChainID)
	if err != nil {
		return fmt.Errorf("list the messages that wait for run %s: %w", run.ShortID(r.ID), err)
	}
	if len(queued) >= maxQueuedMessages {
		return run.Invalidf("%d messages already wait for run %s: let the agent take them first", maxQueuedMessages, run.ShortID(r.ID))
	}

	// A person has now spoken, so the limits on agents that wake one another start over.
	_, err = tx.UpdateRun(ctx, r.ID, func(r *run.Run) {
		r.Hops = 0
		r.Root = ""
	})
	if err != nil {
		return fmt.Errorf("update run %s: %w", run.ShortID(r.ID), err)
	}

	message.ChainID = r.ChainID
	message.Turn = r.Turn
	message.Queued = true
	return tx.AddMessage(ctx, tx.Space, message)
}
