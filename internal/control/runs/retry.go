package runs

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/transcript"
)

// Retry dispatches a chain's task again, as a new chain in the same space, and on another model if one is given.
func (s *Service) Retry(ctx context.Context, r run.Run, model run.Model, notBefore time.Time, caller Caller) (run.Run, error) {
	if err := (run.Choice{Model: model}).Validate(); err != nil {
		return r, err
	}
	return s.InChain(ctx, r, func(tx SpaceTx, last run.Run) (run.Run, error) {
		switch id := run.ShortID(last.ID); {
		case !last.Closed():
			return last, run.Invalidf("run %s is still %s: wait for it, or stop it first", id, last.Status)
		case last.Subagent():
			return last, run.Invalidf("run %s is a subagent: retry its parent, %s", id, run.ShortID(last.Terms.Ancestors[0]))
		case last.GoalID != "":
			return last, run.Invalidf("run %s is a segment of a goal: go on with `dispatch goal resume %s`", id, run.ShortID(last.GoalID))
		case last.Delivered:
			return last, run.Invalidf("run %s delivered, so there is nothing to retry: go on with `dispatch run --space %s`", id, last.SpaceName)
		case last.RetriedAs != "":
			return last, run.Invalidf("run %s was already retried as %s: retry that one", id, run.ShortID(last.RetriedAs))
		}
		next := Successor(last, uuid.NewString())
		if next.NotBefore = notBefore; model != "" {
			if next.Model = model; next.AgentID == tx.Space.AgentID {
				tx.Space.Choice = next.Choice
			}
		}
		err := s.replay(ctx, tx, last, &next, caller)
		return next, err
	})
}

// replay starts next with the task of last, which is closed and locked.
func (s *Service) replay(ctx context.Context, tx SpaceTx, last run.Run, next *run.Run, caller Caller) error {
	task, err := tx.Message(ctx, last.MessageID)
	if err != nil {
		return err
	}
	next.WakeReason, next.ParentRunID, next.Attempt, next.ContinuationSummary = run.WakeRecovery, last.ID, last.Attempt+1, last.Handover
	if caller.UserID != run.Owner { // whose rights a member's task does not gain by being run again
		ActFor(next, caller)
	}
	m := run.Message{Author: caller.Name, Text: task.Text, Directive: task.Directive, Unlisted: last.Compaction}
	if err := s.Start(ctx, tx, next, m, caller); err != nil {
		return err
	}
	last.RetriedAs = next.ID
	return tx.PutRun(ctx, last)
}

// handover tells a later attempt how r ended and how far it got.
func handover(r run.Run, t *transcript.Transcript) string {
	progress := t.Progress()
	if progress == "" && r.ContinuationSummary != "" {
		return r.ContinuationSummary
	}
	return strings.TrimSpace(fmt.Sprintf("Run %s ended (%s): %s\nThe files are as it left them.\n%s", run.ShortID(r.ID), r.Outcome(), run.Headline(r.Summary, 1000), progress))
}

// Lineage lists the whole family of a run, each after the one that it came from: attempts, retries and subagents.
func (s *Service) Lineage(ctx context.Context, r run.Run) (lineage []run.Log, err error) {
	for err == nil && r.SpawnedBy+r.ParentRunID != "" {
		r, err = s.DB.Run(ctx, cmp.Or(r.SpawnedBy, r.ParentRunID))
	}
	for err == nil {
		if lineage, err = s.withSubagents(ctx, lineage, r); err != nil || r.NextRunID+r.RetriedAs == "" {
			break
		}
		r, err = s.DB.Run(ctx, cmp.Or(r.NextRunID, r.RetriedAs))
	}
	return lineage, err
}

func (s *Service) withSubagents(ctx context.Context, lineage []run.Log, r run.Run) ([]run.Log, error) {
	lineage = append(lineage, r.Log)
	children, err := s.DB.Subagents(ctx, r.ID)
	for _, child := range children {
		if err == nil {
			lineage, err = s.withSubagents(ctx, lineage, child)
		}
	}
	return lineage, err
}
