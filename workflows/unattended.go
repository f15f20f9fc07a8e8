package workflows

import (
	"cmp"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/dispatch/dispatch/internal/run"
	"github.com/dispatch/dispatch/internal/step"
)

// Orchestration works through an approved graph of tickets, each as a child Dispatch once its dependencies have delivered.
func Orchestration(ctx workflow.Context, id string) (state step.OrchestrationState, err error) {
	always, _ := workflow.NewDisconnectedContext(ctx)
	ended := workflow.GetSignalChannel(ctx, step.SignalTicketEnded)
	for {
		state = step.OrchestrationState{}
		if err := local(always, step.Orchestrate, step.OrchestrationOrder{ID: id, Cancel: ctx.Err() != nil}, &state); err != nil || state.Status != run.Active {
			return state, err
		}
		for _, card := range state.Due {
			startChild(always, card)
		}
		workflow.NewSelector(ctx).
			AddReceive(ended, func(c workflow.ReceiveChannel, _ bool) {
				for c.Len() > 0 { // one look answers them all
					c.ReceiveAsync(nil)
				}
			}).
			AddReceive(ctx.Done(), func(workflow.ReceiveChannel, bool) {}).
			Select(ctx)
	}
}

// FollowUp is the durable timer of a follow-up. Cancelling the workflow cancels the follow-up.
func FollowUp(ctx workflow.Context, due step.Due) error {
	always, _ := workflow.NewDisconnectedContext(ctx)
	for range roundsPerHistory {
		if workflow.Sleep(ctx, due.At.Sub(workflow.Now(ctx))) != nil {
			due.At = time.Time{}
		}
		var next step.Due
		if err := local(always, step.FireFollow, due, &next); err != nil {
			return err
		}
		if due = next; due.At.IsZero() {
			return ctx.Err()
		}
	}
	return workflow.NewContinueAsNewError(ctx, step.FollowUpWorkflow, due)
}

// Reaction does one thing that follows from a committed change. A webhook is retried for a day.
func Reaction(ctx workflow.Context, reaction step.Reaction) error {
	if !reaction.Webhook {
		return local(ctx, step.React, reaction, nil)
	}
	posting := workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		StartToCloseTimeout: 20 * time.Second, ScheduleToCloseTimeout: 24 * time.Hour,
		RetryPolicy: &temporal.RetryPolicy{InitialInterval: time.Second, MaximumInterval: 30 * time.Minute},
	})
	err := workflow.ExecuteActivity(posting, step.PostWebhook, reaction).Get(ctx, nil)
	if err == nil || temporal.IsCanceledError(err) {
		return err
	}
	reaction.Failure = causeOf(err).Failure.Message
	return cmp.Or(local(ctx, step.React, reaction, nil), refusal(err))
}
