package approval

import (
	"context"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

// Approver is a connected client whose user can answer approvals. A request for approval is denied at once if no approver is
// present. Presence is a lease in the database, so that every host sees it, and so that it ends by itself if this server dies.
type Approver struct {
	db *store.Store
	id string
	// subject is the id of a chain, or RunsOf a user.
	subject string
}

// NewApprover returns an approver for a chain's id, or for RunsOf a user. It is not present until Renew is called.
func NewApprover(db *store.Store, subject string) Approver {
	return Approver{db: db, id: uuid.NewString(), subject: subject}
}

// Renew makes the approver count as present for the next run.ApproverLease.
func (a Approver) Renew(ctx context.Context) error {
	return a.db.Write(ctx, func(tx *store.Tx) error {
		if err := tx.LeaseApprover(ctx, a.id, a.subject, time.Now().Add(run.ApproverLease)); err != nil {
			return fmt.Errorf("renew an approver's lease: %w", err)
		}
		// A run that an attached client submits gets a lease under its chain's id, which covers the time until the client
		// has connected. This approver's own lease now replaces that.
		return tx.ReleaseApprover(ctx, a.subject)
	})
}

// Leave ends the approver's presence before its lease runs out.
func (a Approver) Leave(ctx context.Context) error {
	return a.db.Write(ctx, func(tx *store.Tx) error { return tx.ReleaseApprover(ctx, a.id) })
}
