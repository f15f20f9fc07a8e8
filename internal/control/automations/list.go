package automations

import (
	"context"
	"errors"
	"fmt"

	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/store"
)

// Goals lists the goals of a workspace that are in a view, each with what it has spent so far.
func (s *Service) Goals(ctx context.Context, view store.View, workspaceID string) ([]automation.Goal, error) {
	records, err := store.Goals.ListVisible(ctx, view, workspaceID)
	if err != nil {
		return nil, err
	}
	goals := make([]automation.Goal, len(records))
	for i, record := range records {
		goals[i], err = s.WithSpend(ctx, record.Goal)
		if err != nil {
			return nil, err
		}
	}
	return goals, nil
}

// WithSpend returns the goal with what its runs have spent up to now, the live one included.
func (s *Service) WithSpend(ctx context.Context, goal automation.Goal) (automation.Goal, error) {
	spent, err := s.db.BudgetSpent(ctx, goal.ID)
	if err != nil {
		return automation.Goal{}, fmt.Errorf("read the spend of a goal: %w", err)
	}
	goal.SpentMicros = spent
	return goal, nil
}

// VisibleOrchestration returns an orchestration with those of its tickets that are in a view.
func (s *Service) VisibleOrchestration(ctx context.Context, view store.View, id string) (automation.Orchestration, error) {
	orchestration, err := s.Orchestration(ctx, id)
	if err != nil {
		return automation.Orchestration{}, err
	}
	orchestration.Tickets, err = store.Visible(ctx, view, orchestration.Tickets, store.Tickets.Subject)
	return orchestration, err
}

// Incidents lists the latest incidents of a workspace that are in a view.
func (s *Service) Incidents(ctx context.Context, view store.View, workspaceID string) ([]automation.Incident, error) {
	incidents, err := s.db.Incidents(ctx, workspaceID)
	if err != nil {
		return nil, err
	}
	return store.Visible(ctx, view, incidents, store.IncidentSubject)
}

// Triggers lists the triggers of a workspace, without the secrets of their webhooks.
func (s *Service) Triggers(ctx context.Context, workspaceID string) ([]automation.Trigger, error) {
	triggers, err := store.Triggers.List(ctx, s.db.Reader, workspaceID)
	if err != nil {
		return nil, err
	}
	for i := range triggers {
		triggers[i].Sealed = ""
	}
	return triggers, nil
}

// DeleteTrigger removes a trigger, and returns its name as it was stored.
func (s *Service) DeleteTrigger(ctx context.Context, workspaceID, name string) (string, error) {
	trigger, err := store.Triggers.Get(ctx, s.db.Reader, TriggerID(workspaceID, name))
	if errors.Is(err, store.ErrNotFound) {
		return "", fmt.Errorf("trigger %q: %w", name, store.ErrNotFound)
	}
	if err != nil {
		return "", fmt.Errorf("read the trigger %q: %w", name, err)
	}
	err = s.db.Write(ctx, func(tx *store.Tx) error { return store.Triggers.Delete(ctx, tx, trigger.ID) })
	return trigger.Name, err
}
