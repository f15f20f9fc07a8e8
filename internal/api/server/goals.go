package server

import (
	"context"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/directive"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

const (
	maxGoalBudgetCents = 1_000_000_000
	maxGoalDays        = 3650
)

func (s *server) listGoals(ctx context.Context, in *InWorkspace) ([]api.Goal, error) {
	workspace, err := s.findWorkspace(ctx, in.user, in.Workspace)
	if err != nil {
		return nil, err
	}
	goals, err := s.Automations.Goals(ctx, s.view(in.user), workspace.ID)
	if err != nil {
		return nil, err
	}
	listed := make([]api.Goal, len(goals))
	for i, goal := range goals {
		listed[i] = api.GoalOf(goal)
	}
	return listed, nil
}

func (s *server) getGoal(ctx context.Context, in *OnRecord) (api.Goal, error) {
	record, err := findRecord(ctx, s, store.Goals, in)
	if err != nil {
		return api.Goal{}, err
	}
	goal, err := s.Automations.WithSpend(ctx, record.Goal)
	return api.GoalOf(goal), err
}

func (s *server) pauseGoal(ctx context.Context, in *OnRecord) (api.Goal, error) {
	return s.haltGoal(ctx, in, automation.Paused)
}

func (s *server) cancelGoal(ctx context.Context, in *OnRecord) (api.Goal, error) {
	return s.haltGoal(ctx, in, automation.Cancelled)
}

func (s *server) haltGoal(ctx context.Context, in *OnRecord, status automation.Status) (api.Goal, error) {
	record, err := findRecord(ctx, s, store.Goals, in)
	if err != nil {
		return api.Goal{}, err
	}
	goal, err := s.Automations.HaltGoal(ctx, record.ID, status, in.user.Name)
	return api.GoalOf(goal), err
}

func (s *server) resumeGoal(ctx context.Context, in *recordWithBody[api.GoalLimits]) (api.Goal, error) {
	record, err := findRecord(ctx, s, store.Goals, &in.OnRecord)
	if err != nil {
		return api.Goal{}, err
	}
	limits, err := goalSpec(in.Body)
	if err != nil {
		return api.Goal{}, err
	}
	goal, err := s.Automations.ResumeGoal(ctx, record.ID, limits, in.user.caller(in.Body.Caller))
	return api.GoalOf(goal), err
}

// goalSpec checks the range of a client's limits, and converts them.
func goalSpec(limits api.GoalLimits) (directive.GoalSpec, error) {
	negative := limits.BudgetCents < 0 || limits.MaxRuns < 0 || limits.Days < 0
	if negative || limits.BudgetCents > maxGoalBudgetCents || limits.Days > maxGoalDays {
		return directive.GoalSpec{}, run.Invalidf("a goal's limits must be above zero, and at most $10,000,000 and 3,650 days")
	}
	return directive.GoalSpec{BudgetCents: limits.BudgetCents, MaxRuns: limits.MaxRuns, Days: limits.Days}, nil
}
