package store

import (
	"context"
	"database/sql"
	"time"
)

// ErrandKind is what the relay must do to a run's workflow.
type ErrandKind string

// The kinds of errand.
const (
	StartWorkflow  ErrandKind = "start"
	CancelWorkflow ErrandKind = "cancel"
)

// Errand is a row of the outbox: a call to Temporal that a committed transaction depends on.
type Errand struct {
	RunID string
	Kind  ErrandKind
}

// AddErrand puts an errand in the outbox, if it is not there yet.
func (tx *Tx) AddErrand(ctx context.Context, e Errand) error {
	tx.Notify(Outbox)
	return tx.exec(ctx, `INSERT INTO outbox (run_id, kind, created_at) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING`, e.RunID, e.Kind, time.Now().UnixMilli())
}

// Errands lists the outbox, oldest first, and a run's start before its cancellation.
func (r Reader) Errands(ctx context.Context) ([]Errand, error) {
	return rows(ctx, r, func(rows *sql.Rows, e *Errand) error { return rows.Scan(&e.RunID, &e.Kind) },
		`SELECT run_id, kind FROM outbox ORDER BY created_at, kind DESC`)
}

// HasErrand reports whether an errand is still in the outbox.
func (r Reader) HasErrand(ctx context.Context, e Errand) (found bool, err error) {
	err = r.db.QueryRowContext(ctx, `SELECT EXISTS (SELECT 1 FROM outbox WHERE run_id = $1 AND kind = $2)`, e.RunID, e.Kind).Scan(&found)
	return found, err
}

// DeleteErrand takes a finished errand out of the outbox.
func (tx *Tx) DeleteErrand(ctx context.Context, e Errand) error {
	return tx.exec(ctx, `DELETE FROM outbox WHERE run_id = $1 AND kind = $2`, e.RunID, e.Kind)
}
