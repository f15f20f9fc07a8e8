package workflows

import (
	"cmp"
	"errors"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/temporal/contract"
)

// Orchestration works through an approved graph of tickets, each as a child Dispatch once its dependencies have delivered.
// Cancelling the workflow cancels the orchestration.
func Orchestration(ctx workflow.Context, orchestration contract.Ref) (contract.OrchestrationState, error) {
	always, _ := workflow.NewDisconnectedContext(ctx)
	ended := workflow.GetSignalChannel(ctx, contract.SignalTicketEnded)
	for {
		var state contract.OrchestrationState
		if ctx.Err() != nil {
			return state, cmp.Or(local(always, contract.CancelOrchestration, orchestration, nil), ctx.Err())
		}
		if err := local(always, contract.Orchestrate, orchestration, &state); err != nil || state.Status != automation.Active {
			return state, err
		}
		for _, card := range state.Due {
			startChild(always, card)
		}
		_ = workflow.Await(ctx, func() bool { return ended.Len() > 0 }) // a cancellation is seen above
		for ended.Len() > 0 {                                           // one look answers them all
			ended.ReceiveAsync(nil)
		}
	}
}

// FollowUp is the durable timer of a follow-up. Cancelling the workflow cancels the follow-up.
func FollowUp(ctx workflow.Context, due contract.Due) error {
	always, _ := workflow.NewDisconnectedContext(ctx)
	for range roundsPerHistory {
		if err := workflow.Sleep(ctx, due.At.Sub(workflow.Now(ctx))); err != nil {
			return cmp.Or(local(always, contract.CancelFollowUp, contract.Ref{ID: due.ID}, nil), err)
		}
		var next contract.Due
		if err := local(always, contract.FireFollowUp, due, &next); err != nil || next.At.IsZero() {
			return err
		}
		due = next
	}
	return workflow.NewContinueAsNewError(ctx, contract.FollowUpWorkflow, due)
}

// AfterTicket does what follows in other spaces from the end of a ticket.
func AfterTicket(ctx workflow.Context, ticket contract.Ref) error {
	return local(ctx, contract.AfterTicket, ticket, nil)
}

// Trigger makes the run that an event calls for.
func Trigger(ctx workflow.Context, firing contract.Firing) error {
	return local(ctx, contract.FireTrigger, firing, nil)
}

// Webhook posts an event, and tries again for a day. One that it gives up is an incident.
func Webhook(ctx workflow.Context, firing contract.Firing) error {
	posting := workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		StartToCloseTimeout: 20 * time.Second, ScheduleToCloseTimeout: 24 * time.Hour,
		RetryPolicy: &temporal.RetryPolicy{InitialInterval: time.Second, MaximumInterval: 30 * time.Minute},
	})
	err := workflow.ExecuteActivity(posting, contract.PostWebhook, firing).Get(ctx, nil)
	// A day that ends without the database is not held against the receiver.
	for databaseWasAway(err) && workflow.GetVersion(ctx, "webhook-outlasts-outage", workflow.DefaultVersion, 1) == 1 {
		err = workflow.ExecuteActivity(posting, contract.PostWebhook, firing).Get(ctx, nil)
	}
	if err == nil || temporal.IsCanceledError(err) {
		return err
	}
	failed := contract.FailedFiring{Firing: firing, Reason: "its webhook was given up: " + causeOf(err).Failure.Message}
	return cmp.Or(local(ctx, contract.FailTrigger, failed, nil), refusal(err))
}

func databaseWasAway(err error) bool {
	cause, ok := errors.AsType[*temporal.ApplicationError](err)
	return ok && cause.Type() == contract.DatabaseAway
}
