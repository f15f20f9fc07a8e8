package runs

import (
	"context"
	"errors"
	"time"

	"github.com/dispatch/dispatch/internal/control/metrics"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

// NewRun is the start of a run that follows from no other.
func NewRun(id string, reason run.WakeReason) run.Run {
	return run.Run{Log: run.Log{ID: id, WorkflowID: run.WorkflowID(id), WakeReason: reason}}
}

// ActFor makes r the caller's run, if that is somebody else than before: it then has their rights, and credits them.
func ActFor(r *run.Run, caller Caller) {
	if caller.UserID != "" && caller.UserID != r.ActingUserID {
		r.ActingUserID, r.Terms.CoAuthor = caller.UserID, caller.CoAuthor
	}
}

// Successor is a pending run with the same agent, space and terms as r, and nothing of its outcome.
// It is in no goal, and has r's allowance afresh, unless r shares an orchestration's or its cause's.
func Successor(r run.Run, id string) run.Run {
	if ceiling := r.Terms.Ceiling; ceiling.BudgetID != "" && (ceiling.BudgetID == r.ChainID || r.GoalID != "") {
		r.Terms.Ceiling = run.Ceiling{BudgetID: id, AllowanceMicros: ceiling.AllowanceMicros}
	}
	r.Terms.Check = ""
	return run.Run{Terms: r.Terms, Log: run.Log{
		ID: id, WorkspaceID: r.WorkspaceID, SpaceID: r.SpaceID, SpaceName: r.SpaceName, AgentID: r.AgentID, AgentName: r.AgentName,
		Task: r.Task, Mode: r.Mode, Choice: r.Choice, Compaction: r.Compaction, WakeReason: run.WakeUserMessage, MessageID: r.MessageID,
		TicketID: r.TicketID, PipelineRunID: r.PipelineRunID, ActingUserID: r.ActingUserID, RequestedBy: r.RequestedBy,
		WorkflowID: run.WorkflowID(id), SpawnedBy: r.SpawnedBy,
	}}
}

// add stores r as pending. Unless a workflow will see to it, the relay is told to start one.
func (tx SpaceTx) add(ctx context.Context, r *run.Run) error {
	r.Verdict, r.CreatedAt = run.Verdict{Status: run.Pending, Liveness: run.Alive}, time.Now().UTC()
	accepted := r.Log
	tx.AfterCommit(func() { metrics.Accepted(accepted) })
	if err := tx.AddRun(ctx, *r); err != nil || r.Starter != "" || r.Execution != (run.Execution{}) {
		return err
	}
	return tx.Enqueue(ctx, store.OutboxMessage{RunID: r.ID, Kind: store.StartRunWorkflow})
}

// enqueue makes r the first run of a new chain at the end of the space's queue. Its task is m, which the caller stores.
func (s *Service) enqueue(ctx context.Context, tx SpaceTx, r *run.Run, m *run.Message) error {
	if tx.Space.Deleted {
		return run.Invalidf("the space %s has been deleted: start a new run", tx.Space.Name)
	}
	if !r.Subagent() { // which shares its parent's turn
		tx.Space.Turns++
		r.Turn = tx.Space.Turns
	}
	r.ChainID, r.MessageID, r.Task, r.RequestedBy = r.ID, m.ID, run.Headline(m.Text, 120), m.Author
	m.ChainID, m.Turn, m.Queued = r.ChainID, r.Turn, true
	var err error
	if r.WaitingFor, err = obstacle(ctx, tx.Reader, *tx.Space, *r); err != nil {
		return err
	}
	if err := tx.add(ctx, r); err != nil {
		return err
	}
	return s.Automation.ChainStarted(ctx, tx, *r)
}

// Start enqueues r with a new message, and keeps what the caller brought for it.
func (s *Service) Start(ctx context.Context, tx SpaceTx, r *run.Run, m run.Message, caller Caller) error {
	m.ID = run.DerivedID(r.ID, "task")
	if err := s.enqueue(ctx, tx, r, &m); err != nil {
		return err
	}
	if err := tx.AddMessage(ctx, tx.Space, m); err != nil {
		return err
	}
	if caller.Attached {
		if err := tx.LeaseApprover(ctx, r.ChainID, r.ChainID, time.Now().Add(run.ApproverLease)); err != nil {
			return err
		}
	}
	if err := s.Keys.Keep(ctx, tx.Tx, r.ChainID, caller.Keys, caller.KeysOf); err != nil {
		return err
	}
	key, source, err := s.Keys.Resolve(ctx, tx.Reader, *r)
	if err != nil {
		if caller.Unattended {
			return nil // Nobody would read a refusal, so the run is accepted, and fails in ResolveCredential.
		}
		return err
	}
	// Recording the credential here spares ResolveCredential a commit of its own before the run starts.
	return s.recordCredential(ctx, tx.Tx, *r, key, source)
}

// holder returns the open run whose turn it is, if there is one.
func holder(ctx context.Context, db store.Reader, spaceID string) (r run.Run, found bool, err error) {
	r, err = db.Holder(ctx, spaceID)
	if errors.Is(err, store.ErrNotFound) {
		return r, false, nil
	}
	return r, err == nil, err
}
