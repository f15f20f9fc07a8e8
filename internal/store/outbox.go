package store

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/google/uuid"
)

// OutboxKind says which call to Temporal an OutboxMessage stands for.
type OutboxKind string

const (
	// StartRunWorkflow starts the workflow of the run RunID.
	StartRunWorkflow OutboxKind = "start"
	// CancelWorkflow cancels the workflow WorkflowID or, if that is empty, the workflow of the run RunID.
	CancelWorkflow OutboxKind = "cancel"
	// StartWorkflow starts the workflow WorkflowID, unless one with that id has been started before.
	StartWorkflow OutboxKind = "begin"
	// SignalWorkflow sends the signal Name to the workflow WorkflowID.
	SignalWorkflow OutboxKind = "signal"
)

// OutboxMessage is a call to Temporal that must follow a change in the database. It is stored in the same transaction as the change,
// and the relay repeats the call until it succeeds. So no crash can leave the change without its call.
type OutboxMessage struct {
	ID    string     `json:"id"`
	Kind  OutboxKind `json:"kind"`
	RunID string     `json:"runId,omitempty"`

	WorkflowID string `json:"workflowId,omitempty"`
	// Name is the workflow's type, or the signal's name.
	Name string `json:"name,omitempty"`
	// Queue is the task queue of a user's workflow. It is empty for Dispatch's own workflows.
	Queue   string          `json:"queue,omitempty"`
	Summary string          `json:"summary,omitempty"`
	Input   json.RawMessage `json:"input,omitempty"`
	// Restart lets a workflow start even though an earlier one with the same id has been terminated.
	Restart bool `json:"restart,omitempty"`
}

// key returns the id of the message's row. Two starts or two cancellations of one workflow get the same id,
// so only one of them is kept. Every signal gets a new id.
func (message OutboxMessage) key() string {
	if message.Kind == SignalWorkflow {
		return uuid.NewString()
	}
	return string(message.Kind) + " " + message.RunID + message.WorkflowID
}

// Enqueue adds a message to the outbox, unless the same start or cancellation is already there.
func (tx *Tx) Enqueue(ctx context.Context, message OutboxMessage) error {
	message.ID = message.key()
	tx.Notify(Outbox)
	return tx.execute(ctx, "add a message to the outbox",
		`INSERT INTO outbox (id, created_at, doc) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING`, message.ID, time.Now().UnixNano(), jsonOf(&message))
}

// EnqueueWithInput is Enqueue for a workflow or a signal that takes an input, which is stored as JSON.
func EnqueueWithInput[In any](ctx context.Context, tx *Tx, message OutboxMessage, input In) error {
	encoded, err := json.Marshal(input)
	if err != nil {
		return fmt.Errorf("encode the input of %s: %w", message.Name, err)
	}
	message.Input = encoded
	return tx.Enqueue(ctx, message)
}

// OutboxMessages lists the messages in the outbox, oldest first.
func (r Reader) OutboxMessages(ctx context.Context) ([]OutboxMessage, error) {
	return queryDocs[OutboxMessage](ctx, r, "read the outbox",
		`SELECT doc FROM outbox ORDER BY created_at`)
}

// InOutbox reports whether a start or a cancellation is still waiting in the outbox.
func (r Reader) InOutbox(ctx context.Context, message OutboxMessage) (bool, error) {
	return queryValue[bool](ctx, r, "search the outbox",
		`SELECT EXISTS (SELECT 1 FROM outbox WHERE id = $1)`, message.key())
}

// DeleteOutboxMessage removes a message that the relay has dealt with.
func (tx *Tx) DeleteOutboxMessage(ctx context.Context, message OutboxMessage) error {
	return tx.execute(ctx, "delete a message from the outbox",
		`DELETE FROM outbox WHERE id = $1`, message.ID)
}

// OutboxLag returns the age of the oldest message in the outbox, or zero if it is empty.
func (r Reader) OutboxLag(ctx context.Context) (time.Duration, error) {
	now := time.Now().UnixNano()
	oldest, err := queryValue[int64](ctx, r, "read the age of the outbox", `SELECT COALESCE(MIN(created_at), $1) FROM outbox`, now)
	if err != nil {
		return 0, err
	}
	return time.Duration(max(now-oldest, 0)), nil
}
