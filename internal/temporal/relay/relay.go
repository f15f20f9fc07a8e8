// Package relay carries the outbox to Temporal, so that a committed request is never left unrun.
package relay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"

	"github.com/dispatch/dispatch/internal/platform/background"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/temporal/contract"
)

// sweepInterval finds the errands of a host that died before it could run them.
const sweepInterval = 30 * time.Second

// Run empties the outbox whenever it fills, until ctx ends. Errands can be repeated, so several hosts may run it.
func Run(ctx context.Context, db *store.Store, temporal client.Client) {
	filled, stop := db.Watch(store.Outbox)
	defer stop()
	background.Loop{
		Name:          "carrying the outbox to Temporal",
		Interval:      sweepInterval,
		RetryInterval: store.RetryInterval,
		Wake:          filled,
		Step:          func(ctx context.Context) error { return empty(ctx, db, temporal) },
	}.Run(ctx)
}

// empty goes on past an errand that fails, so that one bad row holds up no other workflow.
// Those for the same one wait: a signal that overtook its workflow's start would be lost.
func empty(ctx context.Context, db *store.Store, temporal client.Client) error {
	errands, err := db.OutboxMessages(ctx)
	held := map[string]bool{}
	for _, errand := range errands {
		target := cmp.Or(errand.WorkflowID, errand.RunID)
		if held[target] {
			continue
		}
		failure := carry(ctx, db, temporal, errand)
		if refusedForGood(errand, failure) {
			failure = giveUp(ctx, db, errand, failure)
		} else if failure == nil {
			failure = db.Write(ctx, func(tx *store.Tx) error { return tx.DeleteOutboxMessage(ctx, errand) })
		}
		if failure != nil {
			err, held[target] = failure, true
		}
	}
	return err
}

func carry(ctx context.Context, db *store.Store, temporal client.Client, errand store.OutboxMessage) error {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	switch errand.Kind {
	case store.SignalWorkflow:
		return ignoring[*serviceerror.NotFound](temporal.SignalWorkflow(ctx, errand.WorkflowID, "", errand.Name, errand.Input))
	case store.StartWorkflow:
		return begin(ctx, temporal, errand, errand.Input)
	case store.StartRunWorkflow, store.CancelWorkflow:
	default:
		return fmt.Errorf("the outbox message %q is of a kind that only a newer host can deliver: upgrade Dispatch here", errand.ID)
	}
	if errand.RunID == "" {
		return ignoring[*serviceerror.NotFound](temporal.CancelWorkflow(ctx, errand.WorkflowID, ""))
	}
	r, err := db.Run(ctx, errand.RunID)
	if err != nil || r.Closed() {
		return err
	}
	if errand.Kind == store.CancelWorkflow {
		// A workflow that has not started yet finds the stop in the run's log.
		return ignoring[*serviceerror.NotFound](temporal.CancelWorkflow(ctx, r.WorkflowID, ""))
	}
	card := contract.RunInfoOf(r.Log)
	return begin(ctx, temporal, store.OutboxMessage{WorkflowID: r.WorkflowID, Name: contract.Workflow, Summary: card.Summary()}, card.Request())
}

func begin[In any](ctx context.Context, temporal client.Client, e store.OutboxMessage, input In) error {
	options := client.StartWorkflowOptions{
		ID: e.WorkflowID, TaskQueue: e.Queue, StaticSummary: e.Summary, WorkflowIDReusePolicy: enumspb.WORKFLOW_ID_REUSE_POLICY_REJECT_DUPLICATE,
	}
	if e.Restart {
		options.WorkflowIDReusePolicy = enumspb.WORKFLOW_ID_REUSE_POLICY_ALLOW_DUPLICATE_FAILED_ONLY
	}
	if e.Queue == "" {
		options.TaskQueue, options.WorkflowTaskTimeout, options.EnableEagerStart = contract.TaskQueue, contract.TaskTimeout, true
	}
	_, err := temporal.ExecuteWorkflow(ctx, options, e.Name, input)
	return ignoring[*serviceerror.WorkflowExecutionAlreadyStarted](err)
}

func ignoring[E error](err error) error {
	if _, ok := errors.AsType[E](err); ok {
		return nil
	}
	return err
}
