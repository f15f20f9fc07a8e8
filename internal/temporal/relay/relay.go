// Package relay delivers the outbox to Temporal.
//
// A transaction cannot include a call to Temporal. So whatever must start, signal or cancel a workflow writes
// an outbox message in its own transaction, and the relay makes the call after the commit. A message is deleted only
// once Temporal has taken it, so it may be delivered twice, or by two hosts. Every call is safe to repeat.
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

const (
	// sweepInterval is how often the outbox is read without a notification, in case one was missed.
	sweepInterval = 30 * time.Second
	// deliveryTimeout bounds the delivery of one message.
	deliveryTimeout = 3 * time.Second
)

type relay struct {
	db       *store.Store
	temporal client.Client
}

// Run delivers the outbox whenever a message is added to it, until ctx ends.
func Run(ctx context.Context, db *store.Store, temporal client.Client) {
	added, stop := db.Watch(store.Outbox)
	defer stop()
	background.Loop{
		Name:          "delivering the outbox to Temporal",
		Interval:      sweepInterval,
		RetryInterval: store.RetryInterval,
		Wake:          added,
		Step:          relay{db: db, temporal: temporal}.deliverAll,
	}.Run(ctx)
}

// deliverAll delivers the messages in order, and returns the last failure.
//
// It goes on after a message that fails, so that one bad row holds up no other workflow. Later messages
// for the same workflow are kept back, since a signal that overtook its workflow's start would be lost.
func (r relay) deliverAll(ctx context.Context) error {
	messages, err := r.db.OutboxMessages(ctx)
	if err != nil {
		return fmt.Errorf("read the outbox: %w", err)
	}
	var lastFailure error
	blocked := map[string]bool{}
	for _, message := range messages {
		target := cmp.Or(message.WorkflowID, message.RunID)
		if blocked[target] {
			continue
		}
		if err := r.deliver(ctx, message); err != nil {
			lastFailure = fmt.Errorf("deliver a %q message for %s: %w", message.Kind, target, err)
			blocked[target] = true
		}
	}
	return lastFailure
}

// deliver makes a message's call to Temporal, and takes the message out of the outbox.
func (r relay) deliver(ctx context.Context, message store.OutboxMessage) error {
	err := r.call(ctx, message)
	if refusedForGood(message, err) {
		return r.giveUp(ctx, message, err)
	}
	if err != nil {
		return err
	}
	return r.db.Write(ctx, func(tx *store.Tx) error { return tx.DeleteOutboxMessage(ctx, message) })
}

func (r relay) call(ctx context.Context, message store.OutboxMessage) error {
	ctx, cancel := context.WithTimeout(ctx, deliveryTimeout)
	defer cancel()
	switch message.Kind {
	case store.StartRunWorkflow:
		return r.startRun(ctx, message.RunID)
	case store.StartWorkflow:
		return r.start(ctx, message)
	case store.SignalWorkflow:
		err := r.temporal.SignalWorkflow(ctx, message.WorkflowID, "", message.Name, message.Input)
		return ignore[*serviceerror.NotFound](err)
	case store.CancelWorkflow:
		return r.cancel(ctx, message)
	default:
		return errors.New("only a newer host can deliver a message of this kind: upgrade Dispatch here")
	}
}

// startRun starts the Dispatch workflow of a run, unless the run has closed meanwhile.
func (r relay) startRun(ctx context.Context, runID string) error {
	pending, err := r.db.Run(ctx, runID)
	if err != nil {
		return err
	}
	if pending.Closed() {
		return nil
	}
	info := contract.RunInfoOf(pending.Log)
	options := startOptions(store.OutboxMessage{WorkflowID: pending.WorkflowID, Summary: info.Summary()})
	_, err = r.temporal.ExecuteWorkflow(ctx, options, contract.Workflow, info.Request())
	return ignore[*serviceerror.WorkflowExecutionAlreadyStarted](err)
}

// start starts the workflow that a message names.
func (r relay) start(ctx context.Context, message store.OutboxMessage) error {
	_, err := r.temporal.ExecuteWorkflow(ctx, startOptions(message), message.Name, message.Input)
	return ignore[*serviceerror.WorkflowExecutionAlreadyStarted](err)
}

// startOptions lets a workflow id be used only once, so that a repeated message starts nothing.
func startOptions(message store.OutboxMessage) client.StartWorkflowOptions {
	options := client.StartWorkflowOptions{
		ID:                    message.WorkflowID,
		TaskQueue:             message.Queue,
		StaticSummary:         message.Summary,
		WorkflowIDReusePolicy: enumspb.WORKFLOW_ID_REUSE_POLICY_REJECT_DUPLICATE,
	}
	if message.Restart {
		options.WorkflowIDReusePolicy = enumspb.WORKFLOW_ID_REUSE_POLICY_ALLOW_DUPLICATE_FAILED_ONLY
	}
	if message.Queue == "" {
		// This is one of Dispatch's own workflows. An eager start hands its first task straight to this server's worker.
		options.TaskQueue = contract.TaskQueue
		options.WorkflowTaskTimeout = contract.TaskTimeout
		options.EnableEagerStart = true
	}
	return options
}

// cancel cancels the workflow that a message names, or that of its run. Temporal may not know the workflow:
// it has ended, or it is a run's and has not started yet. In that case it will find the stop in the run's log.
func (r relay) cancel(ctx context.Context, message store.OutboxMessage) error {
	workflowID := message.WorkflowID
	if message.RunID != "" {
		stopped, err := r.db.Run(ctx, message.RunID)
		if err != nil {
			return err
		}
		if stopped.Closed() {
			return nil
		}
		workflowID = stopped.WorkflowID
	}
	return ignore[*serviceerror.NotFound](r.temporal.CancelWorkflow(ctx, workflowID, ""))
}

// ignore returns nil in place of an error of the type E.
func ignore[E error](err error) error {
	if _, ok := errors.AsType[E](err); ok {
		return nil
	}
	return err
}
