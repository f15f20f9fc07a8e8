package runs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/temporal/contract"
)

const (
	// maxOpenSubagents is how many subagents one run may have at once.
	maxOpenSubagents = 20
	// maxSubagents is how many it may have in all. Each is a child workflow, so this keeps its workflow's history small.
	maxSubagents = 500
)

// Spawn makes a subagent of a live run, and signals the run's workflow to start it as a child. The subagent is the
// same agent, with the same model and rules, in the same worktrees, but has a conversation of its own.
// Calling Spawn again with the same key returns the same subagent.
func (s *Service) Spawn(ctx context.Context, parent run.Run, key, task string, write bool) (run.Run, error) {
	if err := run.ValidateMessage(task); err != nil {
		return parent, err
	}
	return s.InChain(ctx, parent, func(tx SpaceTx, last run.Run) (run.Run, error) {
		child := subagentOf(last, run.DerivedID(parent.ID, "subagent", key), write)
		known, err := tx.Run(ctx, child.ID)
		if !errors.Is(err, store.ErrNotFound) {
			return known, err
		}

		if last.ID != parent.ID || !last.May(run.OpSpawnSubagent) {
			return child, run.Invalidf("the run has ended")
		}
		if write && last.ReadOnly() {
			return child, run.Invalidf("you may not write, so neither may a subagent of yours")
		}
		if err := tx.checkSubagentLimits(ctx, last.ID); err != nil {
			return child, err
		}

		if parent.Terms.Playback != nil {
			if child.Terms.Playback, err = playbackFor(ctx, tx.Reader, parent, task); err != nil {
				return child, err
			}
			child.ReplayOf = child.Terms.Playback.Of
		}
		message := run.Message{Author: last.AgentName, FromAgent: true, Unlisted: true, Text: task}
		if err := s.Start(ctx, tx, &child, message, Caller{KeysOf: last.ChainID, Unattended: true}); err != nil {
			return child, err
		}
		tx.Notify(store.SubagentsTopic(last.ID))
		signal := store.OutboxMessage{Kind: store.SignalWorkflow, WorkflowID: last.WorkflowID, Name: contract.SignalSpawn}
		return child, store.EnqueueWithInput(ctx, tx.Tx, signal, contract.RunInfoOf(child.Log))
	})
}

// subagentOf returns a new subagent of a run. It shares its parent's turn and budget, and is paused if its parent is.
func subagentOf(parent run.Run, id string, write bool) run.Run {
	child := Successor(parent, id)
	child.SpawnedBy = parent.ID
	child.Starter = parent.WorkflowID
	child.Turn = parent.Turn
	child.WakeReason = parent.WakeReason
	child.PausedBy = parent.PausedBy
	child.TraceID = parent.TraceID
	child.Terms.Ancestors = append(slices.Clone(parent.Terms.Ancestors), parent.ID)
	child.Terms.Ceiling = parent.Terms.Ceiling
	child.Terms.ReadOnly = !write

	// A subagent only reports to its parent. A plan, or a result for a pipeline, is the parent's to deliver.
	child.Mode = run.Chat
	child.Terms.OutputSchema = nil
	child.Terms.Pipeline = false
	return child
}

// checkSubagentLimits refuses one more subagent for a run that has as many as it may.
func (tx SpaceTx) checkSubagentLimits(ctx context.Context, parentID string) error {
	subagents, err := tx.Subagents(ctx, parentID)
	if err != nil {
		return fmt.Errorf("list the subagents of run %s: %w", run.ShortID(parentID), err)
	}
	open := 0
	for _, subagent := range subagents {
		if !subagent.Closed() {
			open++
		}
	}
	if len(subagents) >= maxSubagents || open >= maxOpenSubagents {
		return run.Invalidf("a run may have %d subagents at once, and %d in all", maxOpenSubagents, maxSubagents)
	}
	return nil
}

// earlierWriter returns what a subagent must wait for before it starts, or "" if nothing. A run's subagents share
// their worktrees, so those that may write do so one at a time, in the order in which they were spawned.
func earlierWriter(ctx context.Context, db store.Reader, r run.Run) (string, error) {
	if r.ReadOnly() {
		return "", nil
	}
	siblings, err := db.Subagents(ctx, r.SpawnedBy)
	if err != nil {
		return "", fmt.Errorf("list the subagents of run %s: %w", run.ShortID(r.SpawnedBy), err)
	}
	// The list has every attempt, oldest first. A recovery keeps the place of its chain's first attempt.
	for _, earlier := range siblings {
		if earlier.ChainID == r.ChainID {
			break
		}
		stillWrites := func(attempt run.Run) bool {
			return attempt.ChainID == earlier.ChainID && !attempt.Closed() && !attempt.ReadOnly()
		}
		if slices.ContainsFunc(siblings, stillWrites) {
			return "its turn to write, which the subagent " + run.ShortID(earlier.ID) + " has", nil
		}
	}
	return "", nil
}

// Dismiss stops a run's subagents, and returns once all of them have closed. A subagent whose workflow was never
// started cannot close by itself, so Dismiss passes each open one to suspect, which has the reconciler look at it.
func (s *Service) Dismiss(ctx context.Context, r run.Run, suspect func(runID string)) error {
	stoppedBy := cmp.Or(r.StoppedBy, "the end of its parent")
	allClosed := func() (bool, error) {
		subagents, err := s.DB.OpenSubagents(ctx, r.ID)
		if err != nil {
			return false, fmt.Errorf("list the subagents of run %s: %w", run.ShortID(r.ID), err)
		}
		for _, subagent := range subagents {
			// One that is cut off ends by itself, and a stop would hide the reason.
			if subagent.May(run.OpRunAgent) {
				if _, err := s.Stop(ctx, subagent, stoppedBy); err != nil {
					return false, err
				}
			}
			suspect(subagent.ID)
		}
		return len(subagents) == 0, nil
	}
	return s.DB.Await(ctx, allClosed, store.SubagentsTopic(r.ID))
}
