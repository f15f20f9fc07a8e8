package activities

import (
	"context"

	"github.com/dispatch/dispatch/internal/step"
)

// ReadGoal returns a goal's limits and spend.
func (a *Activities) ReadGoal(ctx context.Context, state step.GoalState) (step.GoalReading, error) {
	reading, err := a.Runs.ReadGoal(ctx, state)
	return reading, final(err)
}

// RuleGoal carries out the supervisor's ruling, and returns the next segment if there is one.
func (a *Activities) RuleGoal(ctx context.Context, ruling step.GoalRuling) (step.Card, error) {
	segment, err := a.Runs.RuleGoal(ctx, ruling)
	return step.CardOf(segment.Log), final(err)
}

// Orchestrate makes the runs of the tickets that are ready, and says how the orchestration stands.
func (a *Activities) Orchestrate(ctx context.Context, order step.OrchestrationOrder) (step.OrchestrationState, error) {
	state, err := a.Runs.Orchestrate(ctx, order)
	return state, final(err)
}

// FireFollowUp wakes a follow-up's agent, and returns its next time. With no time, it removes the follow-up.
func (a *Activities) FireFollowUp(ctx context.Context, due step.Due) (step.Due, error) {
	next, err := a.Runs.FireFollowUp(ctx, due)
	return next, final(err)
}

// React does what follows from a ticket's end, or from a trigger.
func (a *Activities) React(ctx context.Context, reaction step.Reaction) error {
	if reaction.TicketID != "" {
		return final(a.Runs.AfterTicket(ctx, reaction.TicketID))
	}
	return final(a.Runs.FireTrigger(ctx, reaction))
}

// PostWebhook makes one attempt to deliver an event.
func (a *Activities) PostWebhook(ctx context.Context, reaction step.Reaction) error {
	endpoint, found, err := a.Runs.Endpoint(ctx, reaction.TriggerID)
	if found {
		err = endpoint.Post(ctx, reaction.TriggerID, reaction.Notice)
	}
	return final(err)
}
