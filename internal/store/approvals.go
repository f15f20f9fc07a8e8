package store

import (
	"context"
	"time"

	"github.com/dispatch/dispatch/internal/core/run"
)

// Approval reads an approval by its id, or the start of it.
func (r Reader) Approval(ctx context.Context, prefix string) (run.Approval, error) {
	return queryByPrefix[run.Approval](ctx, r, "approval", "approvals", prefix)
}

// PendingApprovals lists the approvals that wait for a person's answer, oldest first. An empty runID means those of all runs.
func (r Reader) PendingApprovals(ctx context.Context, runID string) ([]run.Approval, error) {
	w := where{conditions: []string{"pending"}}
	w.addIf(runID != "", "run_id = ?", runID)
	return queryDocs[run.Approval](ctx, r, "list the pending approvals",
		`SELECT doc FROM approvals`+w.String()+` ORDER BY created_at`, w.args...)
}

// ApprovalsInSpace lists the approvals and questions of all of a space's runs, oldest first.
func (r Reader) ApprovalsInSpace(ctx context.Context, spaceID string) ([]run.Approval, error) {
	return queryDocs[run.Approval](ctx, r, "list the space's approvals",
		`SELECT doc FROM approvals WHERE run_id IN (SELECT id FROM runs WHERE space_id = $1) ORDER BY created_at`, spaceID)
}

// PutApproval adds or replaces an approval of a locked run.
func (tx *Tx) PutApproval(ctx context.Context, chainID string, a run.Approval) error {
	asker, err := tx.Run(ctx, a.RunID)
	if err != nil {
		return err
	}
	tx.notifyWorkspace(asker.WorkspaceID)
	tx.Notify(ControlTopic(chainID))
	return tx.execute(ctx, "store the approval",
		`INSERT INTO approvals (id, run_id, pending, created_at, doc) VALUES ($1, $2, $3, $4, $5)
		ON CONFLICT (id) DO UPDATE SET pending = excluded.pending, doc = excluded.doc`,
		a.ID, a.RunID, a.State == run.ApprovalPending, a.CreatedAt.UnixMilli(), jsonOver(ctx, tx, &a, `approvals WHERE id = $1`, a.ID))
}

// LeaseApprover records that a person is following a chain, and can answer its approvals, until the given time.
// Their client renews the lease by calling this again with the same id.
func (tx *Tx) LeaseApprover(ctx context.Context, id, chainID string, until time.Time) error {
	return tx.execute(ctx, "store the approver's lease",
		`INSERT INTO approvers (id, chain_id, until) VALUES ($1, $2, $3)
		ON CONFLICT (id) DO UPDATE SET until = excluded.until`, id, chainID, until.UnixMilli())
}

// ReleaseApprover ends a lease. It also deletes any lease that expired more than an hour ago.
func (tx *Tx) ReleaseApprover(ctx context.Context, id string) error {
	return tx.execute(ctx, "end the approver's lease",
		`DELETE FROM approvers WHERE id = $1 OR until < $2`, id, time.Now().Add(-time.Hour).UnixMilli())
}

// ExtendApprovers makes every lease last at least until the given time. After a server restart, this gives clients time to reconnect.
func (tx *Tx) ExtendApprovers(ctx context.Context, until time.Time) error {
	return tx.execute(ctx, "extend the approvers' leases",
		`UPDATE approvers SET until = $1 WHERE until < $1`, until.UnixMilli())
}

// HasApprover reports whether a person holds a current lease to answer a chain's approvals.
func (r Reader) HasApprover(ctx context.Context, chainID string) (bool, error) {
	return queryValue[bool](ctx, r, "look for an approver",
		`SELECT EXISTS (SELECT 1 FROM approvers WHERE chain_id = $1 AND until > $2)`,
		chainID, time.Now().UnixMilli())
}
