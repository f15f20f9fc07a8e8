package store

import (
	"context"
	"database/sql"
	"strings"
	"time"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
)

// Every figure here is a sum over model calls. Summing runs would count a subagent twice, since its cost is also in its parent's.

// day returns the date of t in UTC, as it is stored with a model call.
func day(t time.Time) string { return t.UTC().Format(time.DateOnly) }

// sumCost returns the cost, in millionths of a dollar, of the model calls that meet a condition.
func (r Reader) sumCost(ctx context.Context, condition string, args ...any) (int64, error) {
	return queryValue[int64](ctx, r, "sum the cost of model calls",
		`SELECT COALESCE(SUM(cost), 0) FROM model_calls WHERE `+condition, args...)
}

// BudgetSpent returns what all the runs that share a budget have spent. Calls in progress count with their usage so far.
func (r Reader) BudgetSpent(ctx context.Context, budgetID string) (int64, error) {
	return r.sumCost(ctx, `pot = $1`, budgetID)
}

// PipelineSpent returns what all the runs of one pipeline run have spent.
func (r Reader) PipelineSpent(ctx context.Context, workspaceID, pipelineRunID string) (int64, error) {
	return r.sumCost(ctx, `pipeline_run_id = $2 AND workspace_id = $1`, workspaceID, pipelineRunID)
}

// WorkspaceSpent returns what a workspace has spent from one day (UTC) through another.
func (r Reader) WorkspaceSpent(ctx context.Context, workspaceID string, from, through time.Time) (int64, error) {
	return r.sumCost(ctx, `workspace_id = $1 AND day BETWEEN $2 AND $3`, workspaceID, day(from), day(through))
}

// Standing returns an agent's spend in the calendar month (UTC) of the given time, together with its budget.
func (r Reader) Standing(ctx context.Context, workspace team.Workspace, agent team.Agent, at time.Time) (team.Standing, error) {
	month := day(at)[:len("2006-01-")]
	spent, err := r.sumCost(ctx, `agent_id = $1 AND day BETWEEN $2 AND $3`, agent.ID, month+"01", month+"31")
	return team.StandingOf(workspace, agent, spent), err
}

// costColumns maps each way of grouping costs to its column in model_calls.
var costColumns = map[string]string{"agent": "agent_name", "space": "space_name", "model": "model", "pipeline": "pipeline_run_id", "day": "day"}

// Costs sums a workspace's spend, from the day (UTC) of since on, grouped by agent, space, model, pipeline or day.
// The spaces and pipelines that the user may not see are merged into one row, so that the rows still add up to the total.
func (r Reader) Costs(ctx context.Context, workspaceID, userID, by string, since time.Time) ([]run.Cost, error) {
	group, known := costColumns[by]
	if !known {
		return nil, run.Invalidf("costs cannot be grouped by %q: choose agent, space, model, pipeline or day", by)
	}
	order := "5 DESC, 1" // the highest cost first, then by name
	if by == "day" {
		order = "1"
	}
	args := []any{workspaceID, day(since)}
	namesMayBePrivate := by == "space" || by == "pipeline"
	if namesMayBePrivate && isMember(userID) {
		args = append(args, userID)
		group = `CASE WHEN EXISTS (SELECT 1 FROM runs JOIN spaces ON spaces.id = runs.space_id WHERE runs.id = run_id AND ` +
			strings.Replace(spaceVisibleTo, "?", "$3", 1) + `) THEN ` + group + ` ELSE '(private)' END`
	}
	scan := func(rows *sql.Rows, cost *run.Cost) error {
		return rows.Scan(&cost.Group, &cost.Calls, &cost.InputTokens, &cost.OutputTokens, &cost.CostMicros)
	}
	return queryRows(ctx, r, "sum the costs", scan,
		`SELECT `+group+`, COUNT(*), SUM(input), SUM(output), SUM(cost) FROM model_calls WHERE workspace_id = $1 AND day >= $2 GROUP BY 1 ORDER BY `+order,
		args...)
}
