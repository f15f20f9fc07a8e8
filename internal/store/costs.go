package store

import (
	"context"
	"database/sql"
	"strings"
	"time"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
)

// Every figure here is a sum over model calls, so no cent counts twice, whatever rolls up into a run's log.

func day(t time.Time) string { return t.UTC().Format(time.DateOnly) }

func (r Reader) sum(ctx context.Context, condition string, args ...any) (micros int64, err error) {
	err = r.db.QueryRowContext(ctx, `SELECT COALESCE(SUM(cost), 0) FROM model_calls WHERE `+condition, args...).Scan(&micros)
	return micros, err
}

// BudgetSpent is what has been spent from a ceiling's pot, calls in flight included as far as they are known.
func (r Reader) BudgetSpent(ctx context.Context, pot string) (int64, error) {
	return r.sum(ctx, `pot = $1`, pot)
}

// PipelineSpent is what all the runs of a pipeline run have spent.
func (r Reader) PipelineSpent(ctx context.Context, workspaceID, pipelineRunID string) (int64, error) {
	return r.sum(ctx, `pipeline_run_id = $2 AND workspace_id = $1`, workspaceID, pipelineRunID)
}

// Standing is an agent's spend in the month (UTC) of the given time, against its budget.
func (r Reader) Standing(ctx context.Context, workspace team.Workspace, agent team.Agent, at time.Time) (team.Standing, error) {
	month := day(at)[:len("2006-01-")]
	spent, err := r.sum(ctx, `agent_id = $1 AND day BETWEEN $2 AND $3`, agent.ID, month+"01", month+"31")
	return team.StandingOf(workspace, agent, spent), err
}

var groupings = map[string]string{"agent": "agent_name", "space": "space_name", "model": "model", "pipeline": "pipeline_run_id", "day": "day"}

// Costs sums a workspace's spend from the day (UTC) of since on, by agent, space, model, pipeline or day.
// The spaces and pipelines that are hidden from the user share one row, so that the rows still add up.
func (r Reader) Costs(ctx context.Context, workspaceID, userID, by string, since time.Time) ([]run.Cost, error) {
	args := []any{workspaceID, day(since)}
	column, order := groupings[by], "5 DESC, 1"
	switch column {
	case "":
		return nil, run.Invalidf("costs cannot be grouped by %q: choose agent, space, model, pipeline or day", by)
	case "day":
		order = "1"
	case "space_name", "pipeline_run_id":
		if isMember(userID) {
			args = append(args, userID)
			column = `CASE WHEN EXISTS (SELECT 1 FROM runs JOIN spaces ON spaces.id = runs.space_id WHERE runs.id = run_id AND ` +
				strings.Replace(spaceVisibleTo, "?", "$3", 1) + `) THEN ` + column + ` ELSE '(private)' END`
		}
	}
	return rows(ctx, r, func(rows *sql.Rows, c *run.Cost) error {
		return rows.Scan(&c.Group, &c.Calls, &c.InputTokens, &c.OutputTokens, &c.CostMicros)
	},
		`SELECT `+column+`, COUNT(*), SUM(input), SUM(output), SUM(cost) FROM model_calls WHERE workspace_id = $1 AND day >= $2 GROUP BY 1 ORDER BY `+order,
		args...)
}
