package store

import (
	"context"
	"time"

	"github.com/dispatch/dispatch/internal/core/run"
)

// Call reads one model call of a run.
func (r Reader) Call(ctx context.Context, runID, callID string) (run.ModelCall, error) {
	return queryDoc[run.ModelCall](ctx, r, "call", `SELECT doc FROM model_calls WHERE run_id = $1 AND id = $2`, runID, callID)
}

// PutCall adds or replaces a model call of a locked run. The row repeats what costs are summed by. Its column pot is the id of the run's budget.
func (tx *Tx) PutCall(ctx context.Context, r run.Run, call run.ModelCall) error {
	now := time.Now()
	usage := call.Usage
	inputTokens := usage.Input + usage.CacheRead + usage.CacheWrite
	return tx.execute(ctx, "store the model call",
		`INSERT INTO model_calls
		(run_id, id, updated_at, workspace_id, agent_id, agent_name, space_name, pipeline_run_id, pot, model, day, input, output, cost, doc)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15)
		ON CONFLICT (run_id, id) DO UPDATE SET updated_at = excluded.updated_at, input = excluded.input, output = excluded.output, cost = excluded.cost, doc = excluded.doc`,
		r.ID, call.ID, now.UnixNano(), r.WorkspaceID, r.AgentID, r.AgentName, r.SpaceName, r.PipelineRunID, r.Terms.Ceiling.BudgetID,
		run.Headline(string(call.Model), 200), day(now), inputTokens, usage.Output, usage.CostMicros,
		jsonOver(ctx, tx, &call, `model_calls WHERE run_id = $1 AND id = $2`, r.ID, call.ID))
}

// Calls lists a run's model calls in the order of their last activity.
func (r Reader) Calls(ctx context.Context, runID string) ([]run.ModelCall, error) {
	return queryDocs[run.ModelCall](ctx, r, "list the model calls",
		`SELECT doc FROM model_calls WHERE run_id = $1 ORDER BY updated_at`, runID)
}

// LimitUntil records that a credential is rate-limited. It never shortens a known limit.
func (tx *Tx) LimitUntil(ctx context.Context, credentialID string, until time.Time) error {
	return tx.execute(ctx, "store a credential's rate limit",
		`INSERT INTO rate_limits (credential_id, until) VALUES ($1, $2)
		ON CONFLICT (credential_id) DO UPDATE SET until = excluded.until WHERE rate_limits.until < excluded.until`, credentialID, until.UnixMilli())
}

// LimitedUntil returns when a credential's last known rate limit ends. If it is not limited, that time is in the past.
func (r Reader) LimitedUntil(ctx context.Context, credentialID string) (time.Time, error) {
	millis, err := queryValue[int64](ctx, r, "read a credential's rate limit",
		`SELECT COALESCE(MAX(until), 0) FROM rate_limits WHERE credential_id = $1`, credentialID)
	return time.UnixMilli(millis).UTC(), err
}
