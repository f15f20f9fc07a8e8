package store

import (
	"context"
	"time"

	"github.com/dispatch/dispatch/internal/core/run"
)

// Approval reads an approval by its id, or the start of it.
func (r Reader) Approval(ctx context.Context, prefix string) (run.Approval, error) {
	return byPrefix[run.Approval](ctx, r, "approval", "approvals", prefix)
}

// PendingApprovals lists what waits for a human, oldest first: of one run, or of all when runID is empty.
func (r Reader) PendingApprovals(ctx context.Context, runID string) ([]run.Approval, error) {
	w := where{conditions: []string{"pending"}}
	w.add(runID != "", "run_id = ?", runID)
	return docs[run.Approval](ctx, r, `SELECT doc FROM approvals`+w.String()+` ORDER BY created_at`, w.args...)
}

// PutApproval adds or replaces an approval of a locked run.
func (tx *Tx) PutApproval(ctx context.Context, chainID string, a run.Approval) error {
	asker, err := tx.Run(ctx, a.RunID)
	if err != nil {
		return err
	}
	tx.touch(asker.WorkspaceID)
	tx.Notify(ControlTopic(chainID))
	return tx.exec(ctx, `INSERT INTO approvals (id, run_id, pending, created_at, doc) VALUES ($1, $2, $3, $4, $5)
		ON CONFLICT (id) DO UPDATE SET pending = excluded.pending, doc = excluded.doc`,
		a.ID, a.RunID, a.State == run.ApprovalPending, a.CreatedAt.UnixMilli(), jsonOver(ctx, tx, &a, `approvals WHERE id = $1`, a.ID))
}

// LeaseApprover records that a human is there to answer for a chain until the given time.
func (tx *Tx) LeaseApprover(ctx context.Context, id, chainID string, until time.Time) error {
	return tx.exec(ctx, `INSERT INTO approvers (id, chain_id, until) VALUES ($1, $2, $3)
		ON CONFLICT (id) DO UPDATE SET until = excluded.until`, id, chainID, until.UnixMilli())
}

// ReleaseApprover ends a lease, and clears away those that ran out long ago.
func (tx *Tx) ReleaseApprover(ctx context.Context, id string) error {
	return tx.exec(ctx, `DELETE FROM approvers WHERE id = $1 OR until < $2`, id, time.Now().Add(-time.Hour).UnixMilli())
}

// ExtendApprovers gives the approvers that a server restart cut off the time to come back.
func (tx *Tx) ExtendApprovers(ctx context.Context, until time.Time) error {
	return tx.exec(ctx, `UPDATE approvers SET until = $1 WHERE until < $1`, until.UnixMilli())
}

// HasApprover reports whether a human is there to answer for a chain.
func (r Reader) HasApprover(ctx context.Context, chainID string) (present bool, err error) {
	err = r.db.QueryRowContext(ctx, `SELECT EXISTS (SELECT 1 FROM approvers WHERE chain_id = $1 AND until > $2)`,
		chainID, time.Now().UnixMilli()).Scan(&present)
	return present, err
}
