package reconcile

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/dispatch/dispatch/internal/control/pullrequests"
	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/pull"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/temporal/contract"
)

// activeRecord is a goal, an orchestration or a follow-up that should have a running workflow.
type activeRecord struct {
	workflowID string
	// settle does what a cancellation of the workflow would have done. It is given the workflow that has ended,
	// or nil if Temporal knows none. It leaves alone a record that has ended, or been resumed, since it was listed.
	settle func(ctx context.Context, ended *description) error
}

// sweepAutomations settles the goals, orchestrations and follow-ups whose workflow is gone.
//
// There may be thousands, and nearly all are fine. So only one host sweeps, and it asks Temporal for a list of the running
// workflows rather than about each. That list lags a little, so a workflow that it lacks is described before anything is done.
func (c *Reconciler) sweepAutomations(ctx context.Context) error {
	sweeps, err := c.config.Runs.Leads(ctx)
	if err != nil {
		return err
	}
	if !sweeps {
		return nil
	}
	records, err := c.activeRecords(ctx)
	if err != nil {
		return err
	}
	if len(records) == 0 {
		return nil
	}
	running, err := c.listRunning(ctx, contract.GoalWorkflow, contract.OrchestrationWorkflow, contract.FollowUpWorkflow, contract.PullRequestWorkflow)
	if err != nil {
		return err
	}

	var failures []error
	for _, record := range records {
		if running[record.workflowID] {
			continue
		}
		ended, gone, err := c.confirmGone(ctx, record.workflowID)
		if err != nil {
			// This is an outage, which the remaining records would only meet again.
			return errors.Join(append(failures, err)...)
		}
		if !gone {
			continue
		}
		slog.Info("settling what a workflow that is gone left active", "workflow", record.workflowID)
		if err := record.settle(ctx, ended); err != nil {
			failures = append(failures, fmt.Errorf("settle what %s left active: %w", record.workflowID, err))
		}
	}
	return errors.Join(failures...)
}

func (c *Reconciler) activeRecords(ctx context.Context) ([]activeRecord, error) {
	db := c.config.Runs.DB.Reader
	service := c.config.Automations
	var records []activeRecord

	goals, err := store.Goals.Active(ctx, db)
	if err != nil {
		return nil, fmt.Errorf("list the active goals: %w", err)
	}
	for _, goal := range goals {
		records = append(records, activeRecord{
			workflowID: goal.WorkflowID(),
			settle: func(ctx context.Context, _ *description) error {
				return service.AbandonGoal(ctx, goal.ID, goal.Epoch, contract.TemporalUser)
			},
		})
	}

	orchestrations, err := store.Orchestrations.Active(ctx, db)
	if err != nil {
		return nil, fmt.Errorf("list the active orchestrations: %w", err)
	}
	for _, orchestration := range orchestrations {
		records = append(records, activeRecord{
			workflowID: automation.OrchestrationWorkflowID(orchestration.ID),
			settle: func(ctx context.Context, _ *description) error {
				return service.CancelOrchestration(ctx, orchestration.ID)
			},
		})
	}

	pulls, err := store.PullRequests.Active(ctx, db)
	if err != nil {
		return nil, fmt.Errorf("list the active pull requests: %w", err)
	}
	for _, p := range pulls {
		records = append(records, activeRecord{
			workflowID: p.WorkflowID,
			settle:     func(ctx context.Context, ended *description) error { return c.settlePullRequest(ctx, p, ended) },
		})
	}

	followUps, err := store.FollowUps.Active(ctx, db)
	if err != nil {
		return nil, fmt.Errorf("list the follow-ups: %w", err)
	}
	for _, followUp := range followUps {
		records = append(records, activeRecord{
			workflowID: followUp.WorkflowID(),
			settle: func(ctx context.Context, ended *description) error {
				return c.settleFollowUp(ctx, followUp.ID, ended)
			},
		})
	}
	return records, nil
}

// settleFollowUp cancels a follow-up whose workflow a person has terminated. If Temporal has lost the workflow,
// nobody meant to end the schedule, and it gets a new one.
func (c *Reconciler) settleFollowUp(ctx context.Context, id string, ended *description) error {
	lost, err := c.lostByTemporal(ctx, ended)
	if err != nil {
		return err
	}
	if lost {
		return c.config.Automations.RestartFollowUp(ctx, id)
	}
	return c.config.Automations.CancelFollowUp(ctx, id)
}

// settlePullRequest stops a pull request whose workflow a person has terminated. If Temporal has lost the workflow, it gets a new one.
func (c *Reconciler) settlePullRequest(ctx context.Context, p pull.Record, ended *description) error {
	lost, err := c.lostByTemporal(ctx, ended)
	if err != nil {
		return err
	}
	records := pullrequests.New(c.config.Runs)
	if lost {
		return records.Restart(ctx, p.ID, p.WorkflowID)
	}
	return records.Abandon(ctx, p.ID, p.WorkflowID)
}

// confirmGone reports whether a workflow is neither running nor waiting in the outbox to be started.
func (c *Reconciler) confirmGone(ctx context.Context, workflowID string) (ended *description, gone bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()

	// The outbox comes first. The other way round, the relay could start the workflow between the two questions.
	expected, err := c.config.Runs.DB.InOutbox(ctx, store.OutboxMessage{Kind: store.StartWorkflow, WorkflowID: workflowID})
	if err != nil {
		return nil, false, fmt.Errorf("look for the start of %s in the outbox: %w", workflowID, err)
	}
	if expected {
		return nil, false, nil
	}
	workflow, err := c.describe(ctx, workflowID)
	if err != nil {
		return nil, false, err
	}
	return workflow, !isRunning(workflow), nil
}
