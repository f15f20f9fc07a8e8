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
	runs *runs.Service
	db   *store.Store
	keys *keyring.Keyring
}

// New returns a service that makes its runs through r.
func New(r *runs.Service) *Service {
	return &Service{runs: r, db: r.DB, keys: r.Keys}
}

// beginWorkflow has the relay start a workflow, once, when the transaction has committed.
func beginWorkflow[In any](ctx context.Context, tx runs.SpaceTx, name, id, about string, input In) error {
	return store.EnqueueWithInput(ctx, tx.Tx, store.OutboxMessage{Kind: store.StartWorkflow, Name: name, WorkflowID: id, Summary: contract.Summary(about)}, input)
}
