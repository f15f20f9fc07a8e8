package runs

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/dispatch/dispatch/internal/control/keyring"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/transcript"
)

// RetryOptions say how a retry differs from the run that it repeats. The zero value repeats it as it was, at once.
type RetryOptions struct {
	Model  run.Model
	Limits run.RetryLimits
	// NotBefore is the earliest time at which the retry starts.
	NotBefore time.Time
}

// Retry dispatches the task of a run's chain again, as a new chain in the same space.
func (s *Service) Retry(ctx context.Context, r run.Run, opts RetryOptions, caller Caller) (run.Run, error) {
	if err := (run.Choice{Model: opts.Model}).Validate(); err != nil {
		return r, err
	}
	if err := s.checkRetryLimits(opts.Limits, caller); err != nil {
		return r, err
	}
	return s.InChain(ctx, r, func(tx SpaceTx, last run.Run) (run.Run, error) {
		if err := checkRetry(last); err != nil {
			return last, err
		}
		next := Successor(last, uuid.NewString())
		next.NotBefore = opts.NotBefore
		opts.Limits.ApplyTo(&next)
		if opts.Model != "" {
			next.Model = opts.Model
			keys := keyring.Ask{Keys: caller.Keys, Named: next.Terms.Credential}
			if err := s.completeChoice(ctx, tx, &next, keys, false); err != nil {
				return last, err
			}
			// As with any run, the space remembers a model that is chosen for its default agent.
			if next.AgentID == tx.Space.AgentID {
				tx.Space.Choice = next.Choice
			}
		}
		err := s.startRetry(ctx, tx, last, &next, caller)
		return next, err
	})
}

// checkRetryLimits refuses limits that the caller could not have given to a new run.
func (s *Service) checkRetryLimits(limits run.RetryLimits, caller Caller) error {
	if err := limits.Validate(); err != nil {
		return err
	}
	return s.Limits.CheckMemory(limits.Memory, cmp.Or(caller.UserID, run.Owner))
}

// checkRetry words the obstacle to a retry, if there is one, together with what the user can do instead.
func checkRetry(last run.Run) error {
	id := run.ShortID(last.ID)
	switch last.RetryObstacle() {
	case run.RetryStillOpen:
		return run.Invalidf("run %s is still %s: wait for it, or stop it first", id, last.Status)
	case run.RetryIsSubagent:
		return run.Invalidf("run %s is a subagent: retry its parent, %s", id, run.ShortID(last.Terms.Ancestors[0]))
	case run.RetryIsGoalSegment:
		return run.Invalidf("run %s is a segment of a goal: go on with `dispatch goal resume %s`", id, run.ShortID(last.GoalID))
	case run.RetryIsReplay:
		return run.Invalidf("run %s is a replay: replay its original again, or go on with the real model with `dispatch fork %[1]s --step N`", id)
	case run.RetryDelivered:
		return run.Invalidf("run %s delivered, so there is nothing to retry: go on with %s", id, last.RunAgainCommand("PROMPT"))
	case run.RetryAlreadyDone:
		return run.Invalidf("run %s was already retried as %s: retry that one", id, run.ShortID(last.RetriedAs))
	}
	return nil
}

// startRetry starts next as a new chain with the task of last, which is closed and locked.
func (s *Service) startRetry(ctx context.Context, tx SpaceTx, last run.Run, next *run.Run, caller Caller) error {
	task, err := tx.Message(ctx, last.MessageID)
	if err != nil {
		return fmt.Errorf("read the task of run %s: %w", run.ShortID(last.ID), err)
	}
	markAsAttemptAfter(next, last)
	// A member's task must not gain the owner's rights just because the owner retries it.
	if caller.UserID != run.Owner {
		ActFor(next, caller)
	}
	message := run.Message{Author: caller.Name, Text: task.Text, Directive: task.Directive, Attachments: task.Attachments, Unlisted: last.Compaction}
	if err := s.Start(ctx, tx, next, message, caller); err != nil {
		return err
	}
	last.RetriedAs = next.ID
	return tx.PutRun(ctx, last)
}

// markAsAttemptAfter links a recovery or a retry to the closed run before it.
func markAsAttemptAfter(next *run.Run, earlier run.Run) {
	next.WakeReason = run.WakeRecovery
	next.ParentRunID = earlier.ID
	next.Attempt = earlier.Attempt + 1
	next.ContinuationSummary = earlier.Handover
}

// handover returns the text that tells a later attempt how r ended and how far it got.
// An attempt that got nowhere passes on what it was told itself.
func handover(r run.Run, output *transcript.Transcript) string {
	progress := output.Progress()
	if progress == "" && r.ContinuationSummary != "" {
		return r.ContinuationSummary
	}
	text := fmt.Sprintf("Run %s ended (%s): %s\nThe files are as it left them.\n%s", run.ShortID(r.ID), r.Outcome(), run.Headline(r.Summary, 1000), progress)
	return strings.TrimSpace(text)
}
