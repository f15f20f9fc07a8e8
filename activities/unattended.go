package activities

import (
	"context"

	"go.temporal.io/sdk/temporal"

	"github.com/dispatch/dispatch/internal/temporal/contract"
)

// ReadGoal returns a goal's limits and spend.
func (a *Activities) ReadGoal(ctx context.Context, state contract.GoalState) (contract.GoalReading, error) {
	reading, err := a.Automations.ReadGoal(ctx, state)
	return reading, final(err)
}

// RuleGoal carries out the supervisor's ruling, and returns the next segment if there is one.
func (a *Activities) RuleGoal(ctx context.Context, ruling contract.GoalRuling) (contract.RunInfo, error) {
	segment, err := a.Automations.RuleGoal(ctx, ruling)
	return contract.RunInfoOf(segment.Log), final(err)
}

// Orchestrate makes the runs of the tickets that are ready, and says how the orchestration stands.
func (a *Activities) Orchestrate(ctx context.Context, in contract.Ref) (contract.OrchestrationState, error) {
	state, err := a.Automations.Orchestrate(ctx, in.ID)
	return state, final(err)
}

// CancelOrchestration ends an orchestration, and stops its runs.
func (a *Activities) CancelOrchestration(ctx context.Context, in contract.Ref) error {
	return final(a.Automations.CancelOrchestration(ctx, in.ID))
}

// FireFollowUp wakes a follow-up's agent, and returns its next time.
func (a *Activities) FireFollowUp(ctx context.Context, due contract.Due) (contract.Due, error) {
	next, err := a.Automations.FireFollowUp(ctx, due)
	return next, final(err)
}

// CancelFollowUp removes a follow-up.
func (a *Activities) CancelFollowUp(ctx context.Context, in contract.Ref) error {
	return final(a.Automations.CancelFollowUp(ctx, in.ID))
}

// AfterTicket starts the tickets that waited for one which has ended, and wakes its parent's agent.
func (a *Activities) AfterTicket(ctx context.Context, in contract.Ref) error {
	return final(a.Automations.AfterTicket(ctx, in.ID))
}

// FireTrigger makes the run that an event calls for.
func (a *Activities) FireTrigger(ctx context.Context, firing contract.Firing) error {
	return final(a.Automations.FireTrigger(ctx, firing))
}

// FailTrigger records the incident of a trigger that was given up.
func (a *Activities) FailTrigger(ctx context.Context, failed contract.FailedFiring) error {
	return final(a.Automations.FailTrigger(ctx, failed))
}

// PostWebhook makes one attempt to deliver an event.
func (a *Activities) PostWebhook(ctx context.Context, firing contract.Firing) error {
	endpoint, found, err := a.Automations.Endpoint(ctx, firing.TriggerID)
	if err != nil && a.Runs.DB.Ping(ctx) != nil {
		return temporal.NewApplicationError(err.Error(), contract.DatabaseAway)
	}
	if found {
		err = endpoint.Post(ctx, firing.TriggerID, firing.Notice)
	}
	return final(err)
}
