package store

import (
	"context"
	"encoding/json"
	"time"

	"github.com/google/uuid"
)

// OutboxKind is what the relay must do.
type OutboxKind string

// The kinds of errand.
const (
	// StartRunWorkflow is about a run's own workflow, and so is CancelWorkflow unless it names another.
	StartRunWorkflow OutboxKind = "start"
	CancelWorkflow   OutboxKind = "cancel"
	// StartWorkflow starts any other workflow, once, and SignalWorkflow signals one.
	StartWorkflow  OutboxKind = "begin"
	SignalWorkflow OutboxKind = "signal"
)

// OutboxMessage is a row of the outbox: a call to Temporal that a committed transaction depends on.
type OutboxMessage struct {
	ID    string     `json:"id"`
	Kind  OutboxKind `json:"kind"`
	RunID string     `json:"runId,omitempty"`

	WorkflowID string `json:"workflowId,omitempty"`
	// Name is the workflow's type, or the signal's name.
	Name string `json:"name,omitempty"`
	// Queue is empty for Dispatch's own.
	Queue   string          `json:"queue,omitempty"`
	Summary string          `json:"summary,omitempty"`
	Input   json.RawMessage `json:"input,omitempty"`
	// Restart lets a workflow begin although one with its id has been terminated.
	Restart bool `json:"restart,omitempty"`
}

// key is the same for errands that need be run only once.
func (e OutboxMessage) key() string {
	if e.Kind == SignalWorkflow {
		return uuid.NewString()
	}
	return string(e.Kind) + " " + e.RunID + e.WorkflowID
}

// Enqueue puts an errand in the outbox, if it is not there yet.
func (tx *Tx) Enqueue(ctx context.Context, e OutboxMessage) error {
	e.ID = e.key()
	tx.Notify(Outbox)
	return tx.exec(ctx, `INSERT INTO outbox (id, created_at, doc) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING`, e.ID, time.Now().UnixNano(), jsonOf(&e))
}

// EnqueueWithInput is AddErrand with an input, which the workflow or the signal gets as JSON.
func EnqueueWithInput[In any](ctx context.Context, tx *Tx, e OutboxMessage, input In) (err error) {
	if e.Input, err = json.Marshal(input); err != nil {
		return err
	}
	return tx.Enqueue(ctx, e)
}

// OutboxMessages lists the outbox, oldest first.
func (r Reader) OutboxMessages(ctx context.Context) ([]OutboxMessage, error) {
	return docs[OutboxMessage](ctx, r, `SELECT doc FROM outbox ORDER BY created_at`)
}

// InOutbox reports whether an errand is still in the outbox.
func (r Reader) InOutbox(ctx context.Context, e OutboxMessage) (found bool, err error) {
	err = r.db.QueryRowContext(ctx, `SELECT EXISTS (SELECT 1 FROM outbox WHERE id = $1)`, e.key()).Scan(&found)
	return found, err
}

// DeleteOutboxMessage takes a finished errand out of the outbox.
func (tx *Tx) DeleteOutboxMessage(ctx context.Context, e OutboxMessage) error {
	return tx.exec(ctx, `DELETE FROM outbox WHERE id = $1`, e.ID)
}

// OutboxLag is the age of the oldest errand, or zero if there is none.
func (r Reader) OutboxLag(ctx context.Context) (time.Duration, error) {
	var oldest int64
	now := time.Now().UnixNano()
	err := r.db.QueryRowContext(ctx, `SELECT COALESCE(MIN(created_at), $1) FROM outbox`, now).Scan(&oldest)
	return time.Duration(max(now-oldest, 0)), err
}
