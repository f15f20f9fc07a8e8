package store

import (
	"context"
	"errors"
	"time"

	"github.com/dispatch/dispatch/internal/core/run"
)

// RecordCall books a model call's usage so far against its run, and on the call's end stores a usage event.
// Recording a call again books only the difference, so a retry after a lost commit bills nothing twice.
func (tx *Tx) RecordCall(ctx context.Context, runID string, call run.ModelCall) error {
	r, err := tx.LockRun(ctx, runID)
	if err != nil {
		return err
	}
	before, err := doc[run.ModelCall](ctx, tx.Reader, "call", `SELECT doc FROM model_calls WHERE run_id = $1 AND id = $2`, runID, call.ID)
	if before.Finished || (err != nil && !errors.Is(err, ErrNotFound)) {
		return err
	}
	u, now := call.Usage, time.Now()
	if err := tx.exec(ctx, `INSERT INTO model_calls
		(run_id, id, updated_at, workspace_id, agent_id, agent_name, space_name, pipeline_run_id, pot, model, day, input, output, cost, doc)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15)
		ON CONFLICT (run_id, id) DO UPDATE SET updated_at = excluded.updated_at, input = excluded.input, output = excluded.output, cost = excluded.cost, doc = excluded.doc`,
		runID, call.ID, now.UnixNano(), r.WorkspaceID, r.AgentID, r.AgentName, r.SpaceName, r.PipelineRunID, r.Terms.Ceiling.BudgetID,
		run.Headline(string(call.Model), 200), day(now), u.Input+u.CacheRead+u.CacheWrite, u.Output, u.CostMicros,
		jsonOver(ctx, tx, &call, `model_calls WHERE run_id = $1 AND id = $2`, runID, call.ID)); err != nil {
		return err
	}
	// A running estimate is replaced by the final count, so only a finished call can mark the run's cost as estimated.
	call.Usage.Estimated = call.Usage.Estimated && call.Finished
	if err := tx.book(ctx, r, call.Usage.Sub(before.Usage)); err != nil {
		return err
	}
	if !call.Finished || r.Closed() || call.Usage.Tokens == (run.Tokens{}) {
		return nil
	}
	return tx.Append(ctx, runID, call.Event())
}

// book adds usage to a run, and rolls it up into the runs above.
func (tx *Tx) book(ctx context.Context, r run.Run, usage run.Usage) error {
	for _, id := range r.Terms.Ancestors {
		above, err := tx.Run(ctx, id)
		if err != nil {
			return err
		}
		above.Usage, above.SubagentCostMicros = above.Add(usage), above.SubagentCostMicros+usage.CostMicros
		if err := tx.PutRun(ctx, above); err != nil {
			return err
		}
	}
	r.Usage = r.Add(usage)
	return tx.PutRun(ctx, r)
}

// Calls lists a run's model calls in the order of their last activity.
func (r Reader) Calls(ctx context.Context, runID string) ([]run.ModelCall, error) {
	return docs[run.ModelCall](ctx, r, `SELECT doc FROM model_calls WHERE run_id = $1 ORDER BY updated_at`, runID)
}

// LimitUntil records that a credential is rate-limited. It never shortens a known limit.
func (tx *Tx) LimitUntil(ctx context.Context, credentialID string, until time.Time) error {
	return tx.exec(ctx, `INSERT INTO rate_limits (credential_id, until) VALUES ($1, $2)
		ON CONFLICT (credential_id) DO UPDATE SET until = excluded.until WHERE rate_limits.until < excluded.until`, credentialID, until.UnixMilli())
}

// LimitedUntil returns when a credential's last known rate limit ends, which may be long past.
func (r Reader) LimitedUntil(ctx context.Context, credentialID string) (time.Time, error) {
	var millis int64
	err := r.db.QueryRowContext(ctx, `SELECT COALESCE(MAX(until), 0) FROM rate_limits WHERE credential_id = $1`, credentialID).Scan(&millis)
	return time.UnixMilli(millis).UTC(), err
}
