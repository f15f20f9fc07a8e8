package runs

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/dispatch/dispatch/internal/control/ledger"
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

// recordBudgetIncidents records an incident for each threshold of its monthly budget that a closed run's agent or workspace has crossed.
func (tx SpaceTx) recordBudgetIncidents(ctx context.Context, r run.Run) error {
	if tx.Workspace.MonthlyCents > 0 {
		standing, err := ledger.MonthlyStanding(ctx, tx.Reader, tx.Workspace, r.EndedAt)
		if err != nil {
			return fmt.Errorf("read the workspace's monthly spend: %w", err)
		}
		if err := tx.recordThresholds(ctx, r, r.WorkspaceID, "The workspace "+tx.Workspace.Name, standing); err != nil {
			return err
		}
	}
	standing, err := monthlyStanding(ctx, tx.Reader, r, r.EndedAt)
	if err != nil {
		return fmt.Errorf("read the monthly spend of %s: %w", r.AgentName, err)
	}
	return tx.recordThresholds(ctx, r, r.AgentID, r.AgentName, standing)
}

// recordThresholds records the incidents for the standing of a spender, which is an agent or a workspace.
func (tx SpaceTx) recordThresholds(ctx context.Context, r run.Run, spenderID, spender string, standing team.Standing) error {
	spent := fmt.Sprintf("%s has spent %s this month", spender, standing)
	if standing.Warned() {
		if err := tx.addBudgetIncident(ctx, r, spenderID, automation.SoftBudget, spent+"."); err != nil {
			return err
		}
	}
	if standing.Lifecycle == automation.Paused {
		return tx.addBudgetIncident(ctx, r, spenderID, automation.HardBudget, spent+", and is paused until the next month or a higher budget.")
	}
	return nil
}

// addBudgetIncident derives the incident's id from the spender, the kind and the month, so that it is stored once a month.
func (tx SpaceTx) addBudgetIncident(ctx context.Context, r run.Run, spenderID string, kind automation.IncidentKind, text string) error {
	incident := automation.Incident{
		ID:          run.DerivedID(spenderID, string(kind), r.EndedAt.Format("2006-01")),
		WorkspaceID: r.WorkspaceID,
		Kind:        kind,
		AgentName:   r.AgentName,
		RunID:       r.ID,
		Text:        text,
	}
	return tx.AddIncident(ctx, incident, false)
}

// enforceBudget returns a *run.Failure if the run's workspace has reached its monthly ceiling, or if its agent has used up a
// monthly budget that is enforced. A subagent is exempt from the latter, because it is part of a run that has already begun.
func enforceBudget(ctx context.Context, db store.Reader, r run.Run) error {
	workspace, err := db.Workspace(ctx, r.WorkspaceID)
	if err != nil {
		return err
	}
	if workspace.MonthlyCents > 0 {
		standing, err := ledger.MonthlyStanding(ctx, db, workspace, time.Now())
		if err != nil {
			return fmt.Errorf("read the workspace's monthly spend: %w", err)
		}
		if failure := standing.CeilingReached(workspace); failure != nil {
			return failure
		}
	}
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
