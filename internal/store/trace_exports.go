package store

import (
	"context"
	"database/sql"
	"time"

	"github.com/dispatch/dispatch/internal/core/run"
)

// TraceExport is a traced run that has spans still to be sent.
type TraceExport struct {
	RunID string
	// Batches counts the batches that have been sent. It tells a host whether another has sent one meanwhile.
	Batches int64
	Cursor  TraceCursor
}

// TraceCursor is how far a run's events have been turned into spans.
type TraceCursor struct {
	// Seq is the number of the last event that was read, and Steps counts the tool calls up to it.
	Seq   int64 `json:"seq"`
	Steps int   `json:"steps"`
	// OpenCalls are the tool calls that had no result by then, oldest first.
	OpenCalls []OpenToolCall `json:"openCalls"`
}

// OpenToolCall points to the event of a tool call.
type OpenToolCall struct {
	ID   string `json:"id"`
	Seq  int64  `json:"seq"`
	Step int    `json:"step"`
}

// AddTraceExport notes that a new run's spans are to be sent.
func (tx *Tx) AddTraceExport(ctx context.Context, runID string) error {
	return tx.execute(ctx, "note that the run is traced", `INSERT INTO trace_exports (run_id) VALUES ($1)`, runID)
}

// TraceExports lists the runs whose spans have not all been sent. The one that has waited longest for a try is first.
func (r Reader) TraceExports(ctx context.Context) ([]TraceExport, error) {
	scan := func(rows *sql.Rows, export *TraceExport) error {
		return rows.Scan(&export.RunID, &export.Batches, jsonOf(&export.Cursor))
	}
	return queryRows(ctx, r, "list the traced runs", scan, `SELECT run_id, batches, doc FROM trace_exports ORDER BY claimed_at`)
}

// ClaimTraceExport reserves a run's next batch for a host. It reports false if that batch has been sent already,
// or if another host has claimed one within the lease.
func (tx *Tx) ClaimTraceExport(ctx context.Context, export TraceExport, host string, lease time.Duration) (bool, error) {
	now := time.Now()
	return tx.executeAffected(ctx, "claim a run's spans",
		`UPDATE trace_exports SET host = $3, claimed_at = $4 WHERE run_id = $1 AND batches = $2 AND (host = $3 OR claimed_at < $5)`,
		export.RunID, export.Batches, host, now.UnixMicro(), now.Add(-lease).UnixMicro())
}

// AdvanceTraceExport records that a batch has been sent: the run's new cursor, and the model calls that were in it.
func (tx *Tx) AdvanceTraceExport(ctx context.Context, export TraceExport, callIDs []string) error {
	for _, id := range callIDs {
		err := tx.execute(ctx, "note that a model call is traced", `UPDATE model_calls SET traced = TRUE WHERE run_id = $1 AND id = $2`, export.RunID, id)
		if err != nil {
			return err
		}
	}
	return tx.execute(ctx, "note which spans have been sent",
		`UPDATE trace_exports SET batches = $2, doc = $3 WHERE run_id = $1 AND batches < $2`,
		export.RunID, export.Batches, jsonOver(ctx, tx, &export.Cursor, `trace_exports WHERE run_id = $1`, export.RunID))
}

// DeleteTraceExport records that no more of a run's spans are to be sent.
func (tx *Tx) DeleteTraceExport(ctx context.Context, runID string) error {
	return tx.execute(ctx, "note that a run's spans have been sent", `DELETE FROM trace_exports WHERE run_id = $1`, runID)
}

// UntracedCalls lists up to limit of a run's model calls whose spans have not been sent, oldest first.
// Those that have not finished count only if unfinished is set.
func (r Reader) UntracedCalls(ctx context.Context, runID string, unfinished bool, limit int) ([]run.ModelCall, error) {
	// Whether a call has finished is stored only in its JSON.
	var calls []run.ModelCall
	scan := func(rows *sql.Rows, call *run.ModelCall) error {
		if len(calls) == limit {
			return errStopScan
		}
		if err := rows.Scan(jsonOf(call)); err != nil {
			return err
		}
		if call.Finished || unfinished {
			calls = append(calls, *call)
		}
		return nil
	}
	_, err := queryRows(ctx, r, "list the model calls to trace", scan,
		`SELECT doc FROM model_calls WHERE run_id = $1 AND NOT traced ORDER BY updated_at`, runID)
	return calls, err
}

// EventsButText is Events without the pieces of the model's replies.
func (r Reader) EventsButText(ctx context.Context, runID string, after int64) (Page, error) {
	return r.page(ctx, `events WHERE run_id = $1 AND reply = ''`, runID, after)
}

// Event reads one event of a run.
func (r Reader) Event(ctx context.Context, runID string, seq int64) (run.Event, error) {
	return queryDoc[run.Event](ctx, r, "an event of run "+run.ShortID(runID), `SELECT doc FROM events WHERE run_id = $1 AND seq = $2`, runID, seq)
}
