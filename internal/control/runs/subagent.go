package runs

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/temporal/contract"
)

// Limits on one run's subagents. The second keeps its workflow's history small.
const (
	maxOpenSubagents = 20
	maxSubagents     = 500
)

// Spawn makes a subagent of a live run, once for each key, and has the run's workflow start it as a child.
// It is the same agent on the same model and rules, in the same worktree, with a conversation of its own.
func (s *Service) Spawn(ctx context.Context, parent run.Run, key, task string, write bool) (run.Run, error) {
	if err := run.ValidateMessage(task); err != nil {
		return parent, err
	}
	return s.InChain(ctx, parent, func(tx SpaceTx, live run.Run) (run.Run, error) {
		child := Successor(live, run.DerivedID(parent.ID, "subagent", key))
		if known, err := tx.Run(ctx, child.ID); !errors.Is(err, store.ErrNotFound) {
			return known, err
		}
		siblings, err := tx.Subagents(ctx, live.ID)
		switch {
		case err != nil:
			return child, err
		case live.ID != parent.ID || live.Closed() || live.Ending != nil || live.StoppedBy != "":
			return child, run.Invalidf("the run has ended")
		case write && live.ReadOnly():
			return child, run.Invalidf("you may not write, so neither may a subagent of yours")
		case len(siblings) >= maxSubagents || len(slices.DeleteFunc(siblings, run.Run.Closed)) >= maxOpenSubagents:
			return child, run.Invalidf("a run may have %d subagents at once, and %d in all", maxOpenSubagents, maxSubagents)
		}
		child.Mode, child.WakeReason, child.SpawnedBy, child.Starter, child.PausedBy = run.Chat, live.WakeReason, live.ID, live.WorkflowID, live.PausedBy
		child.Terms.Ancestors, child.Terms.ReadOnly = append(slices.Clone(live.Terms.Ancestors), live.ID), !write
		child.Terms.OutputSchema, child.Terms.Pipeline, child.Terms.Ceiling = nil, false, live.Terms.Ceiling
		child.Turn = live.Turn
		m := run.Message{Author: live.AgentName, FromAgent: true, Unlisted: true, Text: task}
		if err := s.Start(ctx, tx, &child, m, Caller{KeysOf: live.ChainID, Unattended: true}); err != nil {
			return child, err
		}
		tx.Notify(store.SubagentsTopic(live.ID))
		return child, store.EnqueueWithInput(ctx, tx.Tx, store.OutboxMessage{Kind: store.SignalWorkflow, WorkflowID: live.WorkflowID, Name: contract.SignalSpawn}, contract.RunInfoOf(child.Log))
	})
}

// earlierWriter says which other subagent of the same parent has the right to write before r, if any.
func earlierWriter(ctx context.Context, db store.Reader, r run.Run) (string, error) {
	if r.ReadOnly() {
		return "", nil
	}
	siblings, err := db.Subagents(ctx, r.SpawnedBy)
	for _, first := range siblings {
		if first.ChainID == r.ChainID {
			break
		}
		writing := func(other run.Run) bool {
			return other.ChainID == first.ChainID && !other.Closed() && !other.ReadOnly()
		}
		if slices.ContainsFunc(siblings, writing) {
			return "its turn to write, which the subagent " + run.ShortID(first.ID) + " has", err
		}
	}
	return "", err
}

// Dismiss stops a run's subagents, and returns once all have closed. suspect is told of each, in case it has no workflow yet.
func (s *Service) Dismiss(ctx context.Context, r run.Run, suspect func(runID string)) error {
	return s.DB.Await(ctx, func() (bool, error) {
		children, err := s.DB.OpenSubagents(ctx, r.ID)
		for _, child := range children {
			if err == nil && child.StoppedBy == "" && child.Cutoff == nil { // one that is cut off ends by itself, and says why
				_, err = s.Stop(ctx, child, cmp.Or(r.StoppedBy, "the end of its parent"))
			}
			suspect(child.ID)
		}
		return len(children) == 0, err
	}, store.SubagentsTopic(r.ID))
}
