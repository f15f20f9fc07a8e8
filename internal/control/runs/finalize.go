package runs

import (
	"cmp"
	"context"
	"time"

	"github.com/dispatch/dispatch/internal/control/approval"
	"github.com/dispatch/dispatch/internal/control/metrics"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/transcript"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/temporal/contract"
)

// Closure is a request to finalize a run whose agent, if it had one, has exited.
type Closure struct {
	RunID string
	// Ending is why the workflow gave up, if it did. What the driver saw comes first.
	Ending run.Ending
	// Execution is the workflow that asks. It is zero when the workflow is gone, and then no recovery can follow.
	Execution run.Execution
}

// Finalize closes a run in one transaction, and is the only writer of its done event. It can be repeated.
// It returns where the chain now stands: a closed run, or a pending one that the workflow must start as its child.
func (s *Service) Finalize(ctx context.Context, c Closure) (last run.Run, err error) {
	r, err := s.DB.Run(ctx, c.RunID)
	if err != nil {
		return r, err
	}
	var t transcript.Transcript
	if err := s.DB.EachEvent(ctx, r.ID, t.Add); err != nil {
		return r, err
	}
	return s.InChain(ctx, r, func(tx SpaceTx, last run.Run) (run.Run, error) {
		if last.ID == r.ID && !last.Closed() {
			latest, err := s.close(ctx, tx, last, c, &t)
			if err != nil {
				return latest, err
			}
			recovered := latest.ID != last.ID
			return latest, s.wakeSuccessors(ctx, tx.Tx, last, recovered)
		}
		r, err := tx.Run(ctx, r.ID)
		wasReset := c.Execution.First != "" && r.Execution.First == c.Execution.First && r.Execution.Current != c.Execution.Current
		if err != nil || !wasReset || r.Subagent() {
			return last, err
		}
		return s.afterReset(ctx, tx, r, last, c.Execution)
	})
}

// afterReset adopts the lineage's open run or else starts a new attempt, once for each reset.
func (s *Service) afterReset(ctx context.Context, tx SpaceTx, r, last run.Run, execution run.Execution) (run.Run, error) {
	id := run.DerivedID(r.ID, "reset", execution.Current)
	for last.RetriedAs != "" {
		var err error
		if last, err = tx.LastAttempt(ctx, last.RetriedAs); err != nil || last.ChainID == id {
			return last, err
		}
	}
	if !last.Closed() {
		return last, nil
	}
	next := Successor(last, id)
	next.Starter = r.WorkflowID
	err := s.replay(ctx, tx, last, &next, Caller{Name: contract.TemporalUser, Unattended: true})
	return next, err
}

func (s *Service) close(ctx context.Context, tx SpaceTx, r run.Run, c Closure, t *transcript.Transcript) (run.Run, error) {
	ending, pausedBy, stopAskedBy := c.Ending, r.PausedBy, r.StoppedBy
	if r.Ending != nil {
		ending = *r.Ending
	}
	// A stop that came too late for an agent that had finished leaves its outcome as it is. It does rule out a recovery.
	if r.Ending == nil || ending.Failure != nil || ending.StoppedBy != "" {
		ending.StoppedBy = cmp.Or(r.StoppedBy, ending.StoppedBy, c.Ending.StoppedBy)
	}
	r.Conclude(ending, t.LastWords())
	r.EndedAt, r.Handover, r.Execution = time.Now().UTC(), handover(r, t), cmp.Or(c.Execution, r.Execution)

	recovery, recovers := r.Recover(r.EndedAt, s.Backoff)
	next := Successor(r, run.DerivedID(r.ID, "recovery"))
	if recovers = recovers && c.Execution != (run.Execution{}); recovers {
		r.NextRunID, r.Remedy = next.ID, "None needed: it was dispatched again as "+run.ShortID(next.ID)+"."
	}
	if err := tx.rollUp(ctx, &r); err != nil {
		return r, err
	}
	if err := tx.lastEvents(ctx, &r, t); err != nil {
		return r, err
	}
	if err := tx.announce(ctx, r, t.Reply()); err != nil {
		return r, err
	}
	tx.Notify(store.ControlTopic(r.ChainID))
	tx.AfterCommit(func() { metrics.Closed(r.Log) })
	if err := tx.PutRun(ctx, r); err != nil {
		return r, err
	}
	if !recovers {
		return r, s.endChain(ctx, tx, r, t, cmp.Or(r.StoppedBy, stopAskedBy, c.Ending.StoppedBy))
	}
	next.ChainID, next.Turn, next.Starter, next.PausedBy = r.ChainID, r.Turn, r.WorkflowID, pausedBy
	next.WakeReason, next.ParentRunID, next.Attempt, next.ContinuationSummary = run.WakeRecovery, r.ID, r.Attempt+1, r.Handover
	next.Waits = recovery.Waits
	next.Hops, next.Root, next.GoalID, next.Terms = r.Hops, r.Root, r.GoalID, r.Terms
	next.NotBefore, next.Recoveries, next.Deliverables = recovery.NotBefore, recovery.Recoveries, r.Deliverables
	err := tx.add(ctx, &next)
	return next, err
}

// rollUp notes in a closing run what its chain, and its pipeline run, have spent.
func (tx SpaceTx) rollUp(ctx context.Context, r *run.Run) error {
	chain, err := tx.Chain(ctx, r.ChainID)
	for _, attempt := range chain {
		r.ChainCostMicros += attempt.CostMicros
	}
	if err == nil && r.PipelineRunID != "" {
		r.PipelineCostMicros, err = tx.PipelineSpent(ctx, r.WorkspaceID, r.PipelineRunID)
	}
	return err
}

// lastEvents settles all that the run left open, and then writes done.
func (tx SpaceTx) lastEvents(ctx context.Context, r *run.Run, t *transcript.Transcript) error {
	if err := approval.WithdrawUnfinished(ctx, tx.Tx, r); err != nil {
		return err
	}
	if err := approval.Expire(ctx, tx.Tx, *r, r.EndedAt.Add(run.ApprovalTimeout), "the run ended"); err != nil {
		return err
	}
	var events []run.Event
	for _, call := range t.OpenCalls() {
		events = append(events, run.Event{
			Type: run.EventToolResult, ID: call.ID, Name: call.Name, IsError: true, Code: "interrupted",
			Text: "interrupted: the run ended before this call returned",
		})
	}
	calls, err := tx.Calls(ctx, r.ID)
	if err != nil {
		return err
	}
	for _, call := range calls {
		if !call.Finished { // the server died during this call, so its last estimate stands
			call.Usage.Estimated, r.Estimated = true, true
			events = append(events, call.Event())
		}
	}
	if r.Status == run.Errored && r.StoppedBy == "" {
		events = append(events, run.Event{Type: run.EventError, Code: cmp.Or(r.ErrorCode, string(r.ErrorFamily)), Text: r.Summary})
	}
	return tx.Append(ctx, r.ID, append(events, run.Event{Type: run.EventDone, Text: r.Summary, Verdict: &r.Verdict, NextRunID: r.NextRunID})...)
}
