package store

import (
	"context"
	"encoding/json"
	"time"

	"github.com/google/uuid"
)

// ErrandKind is what the relay must do.
type ErrandKind string

// The kinds of errand.
const (
	// StartWorkflow is about a run's own workflow, and so is CancelWorkflow unless it names another.
	StartWorkflow  ErrandKind = "start"
	CancelWorkflow ErrandKind = "cancel"
	// BeginWorkflow starts any other workflow, once, and SignalWorkflow signals one.
	BeginWorkflow  ErrandKind = "begin"
	SignalWorkflow ErrandKind = "signal"
)

// Errand is a row of the outbox: a call to Temporal that a committed transaction depends on.
type Errand struct {
	ID    string     `json:"id"`
	Kind  ErrandKind `json:"kind"`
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
func (e Errand) key() string {
	if e.Kind == SignalWorkflow {
		return uuid.NewString()
	}
	return string(e.Kind) + " " + e.RunID + e.WorkflowID
}

// AddErrand puts an errand in the outbox, if it is not there yet.
func (tx *Tx) AddErrand(ctx context.Context, e Errand) error {
	e.ID = e.key()
	tx.Notify(Outbox)
	return tx.exec(ctx, `INSERT INTO outbox (id, created_at, doc) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING`, e.ID, time.Now().UnixNano(), jsonOf(&e))
}

// Send is AddErrand with an input, which the workflow or the signal gets as JSON.
func Send[In any](ctx context.Context, tx *Tx, e Errand, input In) (err error) {
	if e.Input, err = json.Marshal(input); err != nil {
		return err
	}
	return tx.AddErrand(ctx, e)
}

// Errands lists the outbox, oldest first.
func (r Reader) Errands(ctx context.Context) ([]Errand, error) {
	return docs[Errand](ctx, r, `SELECT doc FROM outbox ORDER BY created_at`)
}

// HasErrand reports whether an errand is still in the outbox.
func (r Reader) HasErrand(ctx context.Context, e Errand) (found bool, err error) {
	err = r.db.QueryRowContext(ctx, `SELECT EXISTS (SELECT 1 FROM outbox WHERE id = $1)`, e.key()).Scan(&found)
	return found, err
}

// DeleteErrand takes a finished errand out of the outbox.
func (tx *Tx) DeleteErrand(ctx context.Context, e Errand) error {
	return tx.exec(ctx, `DELETE FROM outbox WHERE id = $1`, e.ID)
}

// OutboxLag is the age of the oldest errand, or zero if there is none.
func (r Reader) OutboxLag(ctx context.Context) (time.Duration, error) {
	var oldest int64
	now := time.Now().UnixNano()
	err := r.db.QueryRowContext(ctx, `SELECT COALESCE(MIN(created_at), $1) FROM outbox`, now).Scan(&oldest)
	return time.Duration(max(now-oldest, 0)), err
}
