package runs

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
	"github.com/dispatch/dispatch/internal/store"
)

// monthlyStanding compares what a run's agent has spent in a month with its monthly budget.
// For an agent that has no budget it returns the zero value, without adding up anything.
func monthlyStanding(ctx context.Context, db store.Reader, r run.Run, month time.Time) (team.Standing, error) {
	workspace, err := db.Workspace(ctx, r.WorkspaceID)
	if err != nil {
		return team.Standing{}, err
	}
	agent, err := db.Agent(ctx, r.WorkspaceID, r.AgentID)
	if err != nil {
		return team.Standing{}, err
	}
	if agent.MonthlyCents == 0 && agent.BudgetPolicy == "" {
		return team.Standing{}, nil
	}
	return db.Standing(ctx, workspace, agent, month)
}

// recordBudgetIncidents records an incident for each threshold of its monthly budget that a closed run's agent has crossed.
func (tx SpaceTx) recordBudgetIncidents(ctx context.Context, r run.Run) error {
	standing, err := monthlyStanding(ctx, tx.Reader, r, r.EndedAt)
	if err != nil {
		return fmt.Errorf("read the monthly spend of %s: %w", r.AgentName, err)
	}
	spent := fmt.Sprintf("%s has spent %s this month", r.AgentName, standing)
	if standing.Warned() {
		if err := tx.addBudgetIncident(ctx, r, automation.SoftBudget, spent+"."); err != nil {
			return err
		}
	}
	if standing.Lifecycle == automation.Paused {
		return tx.addBudgetIncident(ctx, r, automation.HardBudget, spent+", and is paused until the next month or a higher budget.")
	}
	return nil
}

// addBudgetIncident derives the incident's id from the agent, the kind and the month, so that it is stored once a month.
func (tx SpaceTx) addBudgetIncident(ctx context.Context, r run.Run, kind automation.IncidentKind, text string) error {
	incident := automation.Incident{
		ID:          run.DerivedID(r.AgentID, string(kind), r.EndedAt.Format("2006-01")),
		WorkspaceID: r.WorkspaceID,
		Kind:        kind,
		AgentName:   r.AgentName,
		RunID:       r.ID,
		Text:        text,
	}
	return tx.AddIncident(ctx, incident, false)
}

// enforceBudget returns a *run.Failure if the run's agent has used up a monthly budget that is enforced.
// A subagent is exempt, because it is part of a run that has already begun.
func enforceBudget(ctx context.Context, db store.Reader, r run.Run) error {
	standing, err := monthlyStanding(ctx, db, r, time.Now())
	if err != nil {
		return fmt.Errorf("read the monthly spend of %s: %w", r.AgentName, err)
	}
	exhausted := standing.Lifecycle == automation.Paused
	if !exhausted || !standing.Budget.Enforce || r.Subagent() {
		return nil
	}
	failure := run.Failf(run.BudgetExceeded, "%s has spent %s this month, and the budget %s is enforced.", r.AgentName, standing, standing.Budget.Name)
	failure.Code = run.CodeMonthlyBudget
	return failure
}

// BudgetStatus returns the status of the goal or the orchestration that owns a budget. A budget that belongs to
// neither, such as a single chain's, counts as active.
func BudgetStatus(ctx context.Context, db store.Reader, budgetID string) (automation.Status, error) {
	if budgetID == "" {
		return automation.Active, nil
	}
	goal, err := store.Goals.Get(ctx, db, budgetID)
	if !errors.Is(err, store.ErrNotFound) {
		return goal.Status, err
	}
	orchestration, err := store.Orchestrations.Get(ctx, db, budgetID)
	if !errors.Is(err, store.ErrNotFound) {
		return orchestration.Status, err
	}
	return automation.Active, nil
}
