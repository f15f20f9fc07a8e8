package workflows

import (
	"errors"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/dispatch/dispatch/internal/temporal/contract"
)

// Trigger creates the run with which a trigger answers a domain event.
func Trigger(ctx workflow.Context, firing contract.Firing) error {
	_, err := local(ctx, contract.FireTrigger, firing)
	return err
}

// Webhook posts a domain event to a trigger's URL, and keeps trying for a day. If it gives up, it records an incident.
func Webhook(ctx workflow.Context, firing contract.Firing) error {
	postErr := postForADay(ctx, firing)
	// If the day ended during an outage of our own database, the receiver is not to blame, and gets another day.
	for databaseWasAway(postErr) {
		if workflow.GetVersion(ctx, "webhook-outlasts-outage", workflow.DefaultVersion, 1) == workflow.DefaultVersion {
			break
		}
		postErr = postForADay(ctx, firing)
	}
	if postErr == nil {
		return nil
	}
	if temporal.IsCanceledError(postErr) {
		return postErr
	}

	failed := contract.FailedFiring{Firing: firing, Reason: "its webhook was given up: " + failureOf(postErr).Message}
	if _, err := local(ctx, contract.FailTrigger, failed); err != nil {
		return err
	}
	return unwrapActivityError(postErr)
}

func postForADay(ctx workflow.Context, firing contract.Firing) error {
	options := workflow.ActivityOptions{
		StartToCloseTimeout:    20 * time.Second,
		ScheduleToCloseTimeout: 24 * time.Hour,
		RetryPolicy:            &temporal.RetryPolicy{InitialInterval: time.Second, MaximumInterval: 30 * time.Minute},
	}
	_, err := remote(ctx, options, contract.PostWebhook, firing)
	return err
}

func databaseWasAway(err error) bool {
	cause, ok := errors.AsType[*temporal.ApplicationError](err)
	return ok && cause.Type() == contract.DatabaseAway
}
