package reconcile

import (
	"context"
	"errors"
	"log/slog"

	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/temporal/contract"
)

// sweepUnattended does what a cancellation would have done for the goals, orchestrations and follow-ups whose workflow was terminated.
// Each remedy leaves alone a record that has ended, or has been resumed, since it was listed.
func (c *Reconciler) sweepUnattended(ctx context.Context) error {
	return errors.Join(
		sweepActive(ctx, c, store.Goals, store.GoalRecord.WorkflowID, func(g store.GoalRecord, _ *description) error {
			return c.Automations.AbandonGoal(ctx, g.ID, g.Epoch, contract.TemporalUser)
		}),
		sweepActive(ctx, c, store.Orchestrations, orchestrationWorkflowID, func(o automation.Orchestration, _ *description) error {
			return c.Automations.CancelOrchestration(ctx, o.ID)
		}),
		sweepActive(ctx, c, store.FollowUps, automation.FollowUp.WorkflowID, func(f automation.FollowUp, closed *description) error {
			lost, err := c.lostByTemporal(ctx, closed)
			if err != nil {
				return err
			}
			if lost { // which must not cost people their schedules
				return c.Automations.RestartFollowUp(ctx, f.ID)
			}
			return c.Automations.CancelFollowUp(ctx, f.ID)
		}),
	)
}

func orchestrationWorkflowID(o automation.Orchestration) string {
	return automation.OrchestrationWorkflowID(o.ID)
}

// sweepActive calls remedy for each active record whose workflow has closed or, with nil, does not exist.
func sweepActive[T any](ctx context.Context, c *Reconciler, table store.Table[T], workflowID func(T) string, remedy func(T, *description) error) error {
	records, err := table.Active(ctx, c.Runs.DB.Reader)
	for _, record := range records {
		described, gone, failure := c.gone(ctx, workflowID(record))
		if failure != nil { // an outage, which the rest would only meet again
			return failure
		}
		if gone {
			slog.Info("settling what a workflow that is gone left active", "workflow", workflowID(record))
			err = errors.Join(err, remedy(record, described))
		}
	}
	return err
}

// gone reports whether a workflow that the relay was told to start is neither running nor still to start.
func (c *Reconciler) gone(ctx context.Context, workflowID string) (described *description, gone bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	// The outbox is looked at before the workflow, which could otherwise start between the two looks.
	if expected, err := c.Runs.DB.InOutbox(ctx, store.OutboxMessage{Kind: store.StartWorkflow, WorkflowID: workflowID}); err != nil || expected {
		return nil, false, err
	}
	described, err = c.describe(ctx, workflowID)
	return described, !running(described), err
}
