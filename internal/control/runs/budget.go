package runs

import (
	"context"
	"fmt"
	"time"

	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
	"github.com/dispatch/dispatch/internal/store"
)

func standing(ctx context.Context, db store.Reader, r run.Run, at time.Time) (team.Standing, error) {
	workspace, err := db.Workspace(ctx, r.WorkspaceID)
	if err != nil {
		return team.Standing{}, err
	}
	agent, err := db.Agent(ctx, r.WorkspaceID, r.AgentID)
	if err != nil || (agent.MonthlyCents == 0 && agent.BudgetPolicy == "") {
		return team.Standing{}, err
	}
	return db.Standing(ctx, workspace, agent, at)
}

// evaluateBudget records each threshold that a run's agent has crossed, once a month.
func (tx SpaceTx) evaluateBudget(ctx context.Context, r run.Run) error {
	s, err := standing(ctx, tx.Reader, r, r.EndedAt)
	record := func(kind automation.IncidentKind, text string) error {
		return tx.AddIncident(ctx, automation.Incident{
			ID: run.DerivedID(r.AgentID, string(kind), r.EndedAt.Format("2006-01")), WorkspaceID: r.WorkspaceID, Kind: kind, AgentName: r.AgentName, RunID: r.ID,
			Text: fmt.Sprintf("%s has spent %s this month%s.", r.AgentName, s, text),
		}, false)
	}
	if err == nil && s.Warned() {
		err = record(automation.SoftBudget, "")
	}
	if err == nil && s.Lifecycle == automation.Paused {
		err = record(automation.HardBudget, ", and is paused until the next month or a higher budget")
	}
	return err
}

// enforceBudget fails a run whose agent is paused under a policy that is enforced. A subagent is part of a run that has begun.
func enforceBudget(ctx context.Context, db store.Reader, r run.Run) error {
	s, err := standing(ctx, db, r, time.Now())
	if err != nil || !s.Budget.Enforce || s.Lifecycle != automation.Paused || r.Subagent() {
		return err
	}
	failure := run.Failf(run.BudgetExceeded, "%s has spent %s this month, and the budget %s is enforced.", r.AgentName, s, s.Budget.Name)
	failure.Code = run.CodeMonthlyBudget
	return failure
}
