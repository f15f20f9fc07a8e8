package automations

import (
	"context"

	"github.com/dispatch/dispatch/internal/control/keyring"
	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/temporal/contract"
)

// Service changes goals, tickets, orchestrations, follow-ups and triggers.
type Service struct {
	// ConsoleURL is where the links in notifications lead. Set it before any trigger fires.
	ConsoleURL string

	runs *runs.Service
	db   *store.Store
	keys *keyring.Keyring
}

// New returns a service that makes its runs through r.
func New(r *runs.Service) *Service {
	return &Service{runs: r, db: r.DB, keys: r.Keys}
}

// startWorkflow puts the start of a workflow in the outbox. The relay sends it to Temporal once the transaction has committed.
func startWorkflow[In any](ctx context.Context, tx runs.SpaceTx, workflowType, workflowID, summary string, input In) error {
	start := store.OutboxMessage{Kind: store.StartWorkflow, Name: workflowType, WorkflowID: workflowID, Summary: contract.Summary(summary)}
	return store.EnqueueWithInput(ctx, tx.Tx, start, input)
}
