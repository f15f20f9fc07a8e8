package activities

import (
	"context"

	"go.temporal.io/sdk/temporal"

	"github.com/dispatch/dispatch/internal/temporal/contract"
)

// ReadGoal returns a goal's limits and spend.
func (a *Activities) ReadGoal(ctx context.Context, state contract.GoalState) (contract.GoalReading, error) {
	return a.Automations.ReadGoal(ctx, state)
}

// RuleGoal ends a goal or creates its next segment, as its workflow has ruled. It returns that segment, if there is one.
func (a *Activities) RuleGoal(ctx context.Context, ruling contract.GoalRuling) (contract.RunInfo, error) {
	segment, err := a.Automations.RuleGoal(ctx, ruling)
	if err != nil {
		return contract.RunInfo{}, err
	}
	return contract.RunInfoOf(segment.Log), nil
}

// Orchestrate creates the runs of the tickets that are ready, and says how the orchestration stands.
func (a *Activities) Orchestrate(ctx context.Context, ref contract.Ref) (contract.OrchestrationState, error) {
	return a.Automations.Orchestrate(ctx, ref.ID)
}

// CancelOrchestration ends an orchestration, and stops its runs.
func (a *Activities) CancelOrchestration(ctx context.Context, ref contract.Ref) error {
	return a.Automations.CancelOrchestration(ctx, ref.ID)
}

// FireFollowUp wakes a follow-up's agent, and returns when the follow-up is due next.
func (a *Activities) FireFollowUp(ctx context.Context, due contract.Due) (contract.Due, error) {
	return a.Automations.FireFollowUp(ctx, due)
}

// CancelFollowUp removes a follow-up.
func (a *Activities) CancelFollowUp(ctx context.Context, ref contract.Ref) error {
	return a.Automations.CancelFollowUp(ctx, ref.ID)
}

// AfterTicket starts the tickets that depended on one that has ended, and wakes the agent of its parent.
func (a *Activities) AfterTicket(ctx context.Context, ref contract.Ref) error {
	return a.Automations.AfterTicket(ctx, ref.ID)
}

// FireTrigger creates the run with which a trigger answers an event.
func (a *Activities) FireTrigger(ctx context.Context, firing contract.Firing) error {
	return a.Automations.FireTrigger(ctx, firing)
}

// FailTrigger records an incident for an event that a trigger could not act on.
func (a *Activities) FailTrigger(ctx context.Context, failed contract.FailedFiring) error {
	return a.Automations.FailTrigger(ctx, failed)
}

// PostWebhook makes one attempt to deliver an event.
func (a *Activities) PostWebhook(ctx context.Context, firing contract.Firing) error {
	post, err := a.Automations.WebhookCall(ctx, firing)
	if err != nil {
		// The workflow gives a webhook up after a day of failures, unless they are of this type.
		if a.Runs.DB.Ping(ctx) != nil {
			return temporal.NewApplicationError(err.Error(), contract.DatabaseAway)
		}
		return err
	}
	if post == nil {
		return nil // The trigger has been removed since the event.
	}
	return post(ctx)
}
