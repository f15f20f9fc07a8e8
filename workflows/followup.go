package workflows

import (
	"go.temporal.io/sdk/workflow"

	"github.com/dispatch/dispatch/internal/temporal/contract"
)

// FollowUp is the durable timer of a follow-up: it wakes the agent each time that the follow-up is due.
// Cancelling the workflow cancels the follow-up.
func FollowUp(ctx workflow.Context, due contract.Due) error {
	always := withoutCancel(ctx)
	for range roundsPerHistory {
		if cancelled := workflow.Sleep(ctx, due.At.Sub(workflow.Now(ctx))); cancelled != nil {
			if _, err := local(always, contract.CancelFollowUp, contract.Ref{ID: due.ID}); err != nil {
				return err
			}
			return cancelled
		}

		next, err := local(always, contract.FireFollowUp, due)
		if err != nil {
			return err
		}
		if next.At.IsZero() {
			return nil
		}
		due = next
	}
	return workflow.NewContinueAsNewError(ctx, contract.FollowUpWorkflow, due)
}
