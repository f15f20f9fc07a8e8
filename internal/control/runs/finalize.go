package runs

import (
	"cmp"
	"context"
	"fmt"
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
	// Ending is why the workflow gave up on the run, if it did. It counts only if the run has no ending of its own.
	Ending run.Ending
	// Execution is the workflow execution that asks. It is zero if the workflow is gone. No recovery can follow
	// then, because a recovery runs as a child of that workflow.
	Execution run.Execution
}

// Finalize closes a run in one transaction, and is the only writer of its done event. It is safe to call again.
// It returns the chain's last attempt: either a closed run, or a pending one that the workflow must start as its child.
func (s *Service) Finalize(ctx context.Context, closure Closure) (run.Run, error) {
	r, err := s.DB.Run(ctx, closure.RunID)
	if err != nil {
		return r, err
	}
	// A run can have many events, so they are read before any lock is taken.
	var output transcript.Transcript
	if err := s.DB.EachEvent(ctx, r.ID, output.Add); err != nil {
		return r, fmt.Errorf("read the events of run %s: %w", run.ShortID(r.ID), err)
	}

	return s.InChain(ctx, r, func(tx SpaceTx, last run.Run) (run.Run, error) {
		if last.ID == r.ID && !last.Closed() {
			latest, err := s.close(ctx, tx, last, closure, &output)
			if err != nil {
				return latest, err
			}
			recovered := latest.ID != last.ID
			err = s.wakeSuccessors(ctx, tx.Tx, last, recovered)
			return latest, err
		}
		// The run is closed already. Either this call is a repeat, or an operator has reset the workflow.
		closed, err := tx.Run(ctx, r.ID)
		if err != nil {
			return last, err
		}
		if !isReset(closed.Execution, closure.Execution) || closed.Subagent() {
			return last, nil
		}
		return s.afterReset(ctx, tx, closed, last, closure.Execution)
	})
}

// isReset reports whether the asking execution came from a reset of the recorded one.
func isReset(recorded, asking run.Execution) bool {
	return asking.First != "" && asking.First == recorded.First && asking.Current != recorded.Current
}

// afterReset gives a workflow that was reset after its run had closed something to do. If a recovery or a retry of
// the run is still open, it returns that. Otherwise it retries the run, once for each reset.
func (s *Service) afterReset(ctx context.Context, tx SpaceTx, closed, last run.Run, execution run.Execution) (run.Run, error) {
	retryID := run.DerivedID(closed.ID, "reset", execution.Current)
	for last.RetriedAs != "" {
		var err error
		last, err = tx.LastAttempt(ctx, last.RetriedAs)
		if err != nil {
			return last, fmt.Errorf("follow the retries of run %s: %w", run.ShortID(closed.ID), err)
		}
		if last.ChainID == retryID {
			return last, nil
		}
	}
	if !last.Closed() {
		return last, nil
	}
	next := Successor(last, retryID)
	next.Starter = closed.WorkflowID
	err := s.startRetry(ctx, tx, last, &next, Caller{Name: contract.TemporalUser, Unattended: true})
	return next, err
}

// close concludes a locked, open run. It then either adds the run's recovery, which it returns, or ends the chain.
func (s *Service) close(ctx context.Context, tx SpaceTx, open run.Run, closure Closure, output *transcript.Transcript) (run.Run, error) {
	r := open
	r.Conclude(finalEnding(open, closure.Ending), output.LastWords())
	r.EndedAt = time.Now().UTC()
	r.Handover = handover(r, output)
	hasWorkflow := closure.Execution != run.Execution{}
	if hasWorkflow {
		r.Execution = closure.Execution
	}

	recovery, recoverable := r.Recover(r.EndedAt, s.Backoff)
	recovers := recoverable && hasWorkflow && !r.OnlyReplays()
	if recovers {
		r.NextRunID = run.DerivedID(r.ID, "recovery")
		r.Remedy = "None needed: it was dispatched again as " + run.ShortID(r.NextRunID) + "."
	}
	if err := tx.storeClosed(ctx, &r, output); err != nil {
		return r, fmt.Errorf("close run %s: %w", run.ShortID(r.ID), err)
	}

	if !recovers {
		stoppedBy := cmp.Or(r.StoppedBy, open.StoppedBy, closure.Ending.StoppedBy)
		return r, s.endChain(ctx, tx, r, output, stoppedBy)
	}
	// The recovery is added in the same transaction and with the same turn, so the chain never lets go of its space.
	next := recoveryOf(r, recovery)
	next.PausedBy = open.PausedBy
	err := tx.addRun(ctx, &next)
	return next, err
}

// finalEnding combines what the host recorded of an agent's end with the workflow's cause and with any stop.
func finalEnding(r run.Run, cause run.Ending) run.Ending {
	ending := cause
	if r.Ending != nil {
		ending = *r.Ending
		// A stop that came too late for an agent that had finished leaves its outcome as it is.
		if !ending.Interrupted() {
			return ending
		}
	}
	// A stop outranks a failure, and so rules out a recovery.
	ending.StoppedBy = cmp.Or(r.StoppedBy, ending.StoppedBy, cause.StoppedBy)
	return ending
}

// recoveryOf returns the next attempt in the chain of a failed run.
func recoveryOf(failed run.Run, recovery run.Recovery) run.Run {
	next := Successor(failed, failed.NextRunID)
	markAsAttemptAfter(&next, failed)
	next.Starter = failed.WorkflowID

	// Unlike a retry, a recovery stays in the chain, with the chain's goal, budget and results.
	next.ChainID = failed.ChainID
	next.Turn = failed.Turn
	next.GoalID = failed.GoalID
	next.Terms = failed.Terms
	next.Deliverables = failed.Deliverables
	next.Hops = failed.Hops
	next.Root = failed.Root
	next.TraceID = failed.TraceID

	next.NotBefore = recovery.NotBefore
	next.Recoveries = recovery.Recoveries
	next.Waits = recovery.Waits
	return next
}

// storeClosed stores a concluded run with its totals, its last events and its reply. The events come before the run
// itself, since the store takes no events for a closed run.
func (tx SpaceTx) storeClosed(ctx context.Context, r *run.Run, output *transcript.Transcript) error {
	if err := tx.addUpCosts(ctx, r); err != nil {
		return err
	}
	if err := tx.settleApprovals(ctx, r); err != nil {
		return err
	}
	if err := tx.appendLastEvents(ctx, r, output); err != nil {
		return err
	}
	tx.publishCompletion(*r)
	if err := tx.storeReply(ctx, *r, output.Reply()); err != nil {
		return err
	}
	tx.Notify(store.ControlTopic(r.ChainID))
	closed := r.Log
	tx.AfterCommit(func() { metrics.Closed(closed) })
	return tx.PutRun(ctx, *r)
}

// addUpCosts notes in a closing run what its chain, and its pipeline run, have spent so far.
func (tx SpaceTx) addUpCosts(ctx context.Context, r *run.Run) error {
	chain, err := tx.Chain(ctx, r.ChainID)
	if err != nil {
		return fmt.Errorf("list the chain's attempts: %w", err)
	}
	for _, attempt := range chain {
		r.ChainCostMicros += attempt.CostMicros
	}
	if r.PipelineRunID == "" {
		return nil
	}
	r.PipelineCostMicros, err = tx.PipelineSpent(ctx, r.WorkspaceID, r.PipelineRunID)
	if err != nil {
		return fmt.Errorf("add up the pipeline's cost: %w", err)
	}
	return nil
}

// settleApprovals withdraws or denies every approval that a closing run leaves open.
func (tx SpaceTx) settleApprovals(ctx context.Context, r *run.Run) error {
	if err := approval.WithdrawUnfinished(ctx, tx.Tx, r); err != nil {
		return err
	}
	// No approval of the run can be due later than this.
	latestDue := r.EndedAt.Add(run.ApprovalTimeout)
	return approval.Expire(ctx, tx.Tx, *r, latestDue, "the run ended")
}

// appendLastEvents ends the tool calls and the model calls that a closing run leaves open, and then writes its done event.
func (tx SpaceTx) appendLastEvents(ctx context.Context, r *run.Run, output *transcript.Transcript) error {
	var events []run.Event
	for _, call := range output.OpenCalls() {
		events = append(events, run.Event{
			Type:    run.EventToolResult,
			ID:      call.ID,
			Name:    call.Name,
			IsError: true,
			Code:    "interrupted",
			Text:    "interrupted: the run ended before this call returned",
		})
	}

	modelCalls, err := tx.Calls(ctx, r.ID)
	if err != nil {
		return fmt.Errorf("list the model calls: %w", err)
	}
	for _, call := range modelCalls {
		if call.Finished {
			continue
		}
		// The server died during this call, so its last estimate stands.
		call.Usage.Estimated = true
		r.Estimated = true
		events = append(events, call.Event())
	}

	if r.Status == run.Errored && r.StoppedBy == "" {
		events = append(events, run.Event{Type: run.EventError, Code: cmp.Or(r.ErrorCode, string(r.ErrorFamily)), Text: r.Summary})
	}
	events = append(events, run.Event{Type: run.EventDone, Text: r.Summary, Verdict: &r.Verdict, NextRunID: r.NextRunID})
	return tx.Append(ctx, r.ID, events...)
}
