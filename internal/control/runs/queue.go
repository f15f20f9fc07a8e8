package runs

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/dispatch/dispatch/internal/control/metrics"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

// NewRun returns a run that has only its ids and its wake reason. Service.Configure fills in the rest.
func NewRun(id string, reason run.WakeReason) run.Run {
	return run.Run{Log: run.Log{ID: id, WorkflowID: run.WorkflowID(id), WakeReason: reason}}
}

// ActFor makes a new run act for the caller, if it was to act for somebody else. It then has the caller's rights,
// and its commits credit the caller.
func ActFor(r *run.Run, caller Caller) {
	if caller.UserID == "" || caller.UserID == r.ActingUserID {
		return
	}
	r.ActingUserID = caller.UserID
	r.Terms.CoAuthor = caller.CoAuthor
	// The other user's ports and secrets do not pass to the caller.
	r.Terms.Environment.Forward = nil
	r.Terms.Environment.Secrets = nil
}

// Successor returns a new run with the same agent, space, task and terms as r, and nothing of r's outcome.
// It belongs to no goal.
//
// If r had a budget of its own or of a goal, the successor gets a fresh budget with the same allowance. If r shared
// the budget of an orchestration, of an attempt set, or of the run that caused it, the successor shares that too.
func Successor(r run.Run, id string) run.Run {
	next := NewRun(id, run.WakeUserMessage)
	next.WorkspaceID = r.WorkspaceID
	next.SpaceID = r.SpaceID
	next.SpaceName = r.SpaceName
	next.AgentID = r.AgentID
	next.AgentName = r.AgentName
	next.Task = r.Task
	next.MessageID = r.MessageID
	next.Attachments = r.Attachments
	next.Mode = r.Mode
	next.Choice = r.Choice
	next.ModelUnconfirmed = r.ModelUnconfirmed
	next.Compaction = r.Compaction
	next.TicketID = r.TicketID
	next.PipelineRunID = r.PipelineRunID
	next.ActingUserID = r.ActingUserID
	next.RequestedBy = r.RequestedBy
	next.SpawnedBy = r.SpawnedBy
	next.Candidate = r.Candidate

	next.Terms = r.Terms
	if r.GoalID != "" {
		next.Terms.Check = ""
	}
	next.Terms.Playback = nil
	ceiling := r.Terms.Ceiling
	fromOwnBudget := ceiling.BudgetID != "" && ceiling.BudgetID == r.ChainID
	fromGoalBudget := ceiling.BudgetID != "" && r.GoalID != ""
	if fromOwnBudget || fromGoalBudget {
		next.Terms.Ceiling = run.Ceiling{BudgetID: id, AllowanceMicros: ceiling.AllowanceMicros}
	}
	return next
}

// taskID returns the id of the message that Start stores as a run's task.
func taskID(runID string) string { return run.DerivedID(runID, "task") }

// Start adds a configured run to the locked space's queue, as the first of a new chain, with a new message as its task.
// It also keeps the caller's keys for the chain.
func (s *Service) Start(ctx context.Context, tx SpaceTx, r *run.Run, task run.Message, caller Caller) error {
	task.ID = taskID(r.ID)
	// A run that a person asks for, such as a retry, does not join the trace of the run that it was made from.
	if !caller.Unattended {
		r.Terms.TraceParent = caller.TraceParent
	}
	var err error
	if r.Warnings, err = s.Warnings(ctx, tx.Reader, *r, false); err != nil {
		return err
	}
	if err := s.enqueue(ctx, tx, r, &task); err != nil {
		return err
	}
	if err := tx.AddMessage(ctx, tx.Space, task); err != nil {
		return fmt.Errorf("store the task: %w", err)
	}
	if caller.Attached {
		// The agent may ask for an approval before the caller's client has begun to follow the run.
		if err := tx.LeaseApprover(ctx, r.ChainID, r.ChainID, time.Now().Add(run.ApproverLease)); err != nil {
			return fmt.Errorf("note that the caller can answer approvals: %w", err)
		}
	}
	if err := s.Keys.Keep(ctx, tx.Tx, r.ChainID, caller.Keys, caller.KeysOf); err != nil {
		return fmt.Errorf("keep the caller's keys: %w", err)
	}
	resolved, err := s.Keys.Resolve(ctx, tx.Reader, *r)
	if err != nil {
		if caller.Unattended {
			// Nobody would read a refusal, so the run is accepted, and fails in ResolveCredential.
			return nil
		}
		return err
	}
	// Recording the credential here spares ResolveCredential a commit of its own before the run starts.
	return s.recordCredential(ctx, tx.Tx, *r, resolved)
}

// enqueue makes r the first run of a new chain, at the end of the space's queue. It assigns the task to that chain,
// and leaves storing the task to the caller.
func (s *Service) enqueue(ctx context.Context, tx SpaceTx, r *run.Run, task *run.Message) error {
	if err := tx.refuseIfDeleted(); err != nil {
		return err
	}
	// A subagent shares its parent's turn.
	if !r.Subagent() {
		tx.Space.Turns++
		r.Turn = tx.Space.Turns
	}
	r.ChainID = r.ID
	r.MessageID = task.ID
	// A fork that is only told to go on keeps the task of its original, after which its work is named.
	if r.ForkedFrom == nil || task.Text != goOn {
		r.Task = run.Headline(task.Text, 120)
	}
	r.RequestedBy = task.Author
	r.Attachments = task.Attachments
	s.sampleTrace(r)

	task.ChainID = r.ChainID
	task.Turn = r.Turn
	task.Queued = true

	var err error
	if r.WaitingFor, err = obstacle(ctx, tx.Reader, *tx.Space, *r); err != nil {
		return err
	}
	if err := tx.addRun(ctx, r); err != nil {
		return err
	}
	return s.Automation.ChainStarted(ctx, tx, *r)
}

// addRun stores a new run as queued. Unless the run has a workflow already, or will be started as the child of one,
// it also writes the outbox message that starts its workflow.
func (tx SpaceTx) addRun(ctx context.Context, r *run.Run) error {
	r.Accept(time.Now())
	accepted := r.Log
	tx.AfterCommit(func() { metrics.Accepted(accepted) })
	if err := tx.AddRun(ctx, *r); err != nil {
		return fmt.Errorf("store run %s: %w", run.ShortID(r.ID), err)
	}
	if r.TraceID != "" {
		if err := tx.AddTraceExport(ctx, r.ID); err != nil {
			return err
		}
	}
	hasWorkflow := r.Execution != run.Execution{}
	if hasWorkflow || r.Starter != "" {
		return nil
	}
	return tx.Enqueue(ctx, store.OutboxMessage{RunID: r.ID, Kind: store.StartRunWorkflow})
}

// holder returns the open run whose turn it is in a space, if there is one.
func holder(ctx context.Context, db store.Reader, spaceID string) (r run.Run, found bool, err error) {
	r, err = db.FirstInQueue(ctx, spaceID)
	if errors.Is(err, store.ErrNotFound) {
		return r, false, nil
	}
	if err != nil {
		return r, false, fmt.Errorf("find the run that holds the space: %w", err)
	}
	return r, true, nil
}
