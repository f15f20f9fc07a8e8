package lifecycle

import (
	"context"
	"fmt"
	"time"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

func standing(ctx context.Context, db store.Reader, r run.Run, at time.Time) (run.Standing, error) {
	workspace, err := db.Workspace(ctx, r.WorkspaceID)
	if err != nil {
		return run.Standing{}, err
	}
	agent, err := db.Agent(ctx, r.WorkspaceID, r.AgentID)
	if err != nil || (agent.MonthlyCents == 0 && agent.BudgetPolicy == "") {
		return run.Standing{}, err
	}
	return db.Standing(ctx, workspace, agent, at)
}

// evaluateBudget records each threshold that a run's agent has crossed, once a month.
func (tx locked) evaluateBudget(ctx context.Context, r run.Run) error {
	s, err := standing(ctx, tx.Reader, r, r.EndedAt)
	record := func(kind run.IncidentKind, text string) error {
		return tx.AddIncident(ctx, run.Incident{
			ID: run.DerivedID(r.AgentID, string(kind), r.EndedAt.Format("2006-01")), WorkspaceID: r.WorkspaceID, Kind: kind, AgentName: r.AgentName, RunID: r.ID,
			Text: fmt.Sprintf("%s has spent %s this month%s.", r.AgentName, s, text),
		}, false)
	}
	if err == nil && s.Warned() {
		err = record(run.SoftBudget, "")
	}
	if err == nil && s.Lifecycle == run.OnHold {
		err = record(run.HardBudget, ", and is paused until the next month or a higher budget")
	}
	return err
}

// enforceBudget fails a run whose agent is paused under a policy that is enforced. A subagent is part of a run that has begun.
func enforceBudget(ctx context.Context, db store.Reader, r run.Run) error {
	s, err := standing(ctx, db, r, time.Now())
	if err != nil || !s.Budget.Enforce || s.Lifecycle != run.OnHold || r.Subagent() {
		return err
	}
	failure := run.Failf(run.BudgetExceeded, "%s has spent %s this month, and the budget %s is enforced.", r.AgentName, s, s.Budget.Name)
	failure.Code = run.CodeMonthlyBudget
	return failure
}
