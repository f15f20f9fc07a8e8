package relay

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"testing"

	"go.temporal.io/sdk/client"

	"github.com/dispatch/dispatch/internal/store"
)

// flaky is a Temporal whose first start fails, as one does at the very end of an outage.
type flaky struct {
	client.Client
	failed bool
	calls  []string
}

func (f *flaky) ExecuteWorkflow(_ context.Context, options client.StartWorkflowOptions, _ any, _ ...any) (client.WorkflowRun, error) {
	if !f.failed {
		f.failed = true
		return nil, context.DeadlineExceeded
	}
	f.calls = append(f.calls, "start "+options.ID)
	return nil, nil
}

func (f *flaky) SignalWorkflow(_ context.Context, workflowID, _, _ string, _ any) error {
	f.calls = append(f.calls, "signal "+workflowID)
	return nil
}

func TestAFailedMessageHoldsUpItsOwnWorkflowOnly(t *testing.T) {
	ctx, temporal := t.Context(), &flaky{}
	db, err := store.OpenSQLite(ctx, filepath.Join(t.TempDir(), "dispatch.db"))
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	if err := db.Write(ctx, func(tx *store.Tx) error {
		return errors.Join(
			tx.Enqueue(ctx, store.OutboxMessage{Kind: store.StartWorkflow, WorkflowID: "a"}),
			tx.Enqueue(ctx, store.OutboxMessage{Kind: store.SignalWorkflow, WorkflowID: "a"}),
			tx.Enqueue(ctx, store.OutboxMessage{Kind: store.StartWorkflow, WorkflowID: "b"}))
	}); err != nil {
		t.Fatal(err)
	}
	first, second, third := relay{db: db, temporal: temporal}.deliverAll(ctx), relay{db: db, temporal: temporal}.deliverAll(ctx), relay{db: db, temporal: temporal}.deliverAll(ctx)
	if first == nil || second != nil || third != nil || !slices.Equal(temporal.calls, []string{"start b", "start a", "signal a"}) {
		t.Errorf("three rounds gave %v, %v and %v, with the calls %q", first, second, third, temporal.calls)
	}
}
