package store

import (
	"context"
	"database/sql"
	"time"

	"github.com/dispatch/dispatch/internal/core/run"
)

// Behind reads the open run whose turn in a space comes next after the given one. Subagents have no turn of their own.
func (r Reader) Behind(ctx context.Context, spaceID string, turn int64) (run.Run, error) {
	return queryDoc[run.Run](ctx, r, "queued run",
		`SELECT doc FROM runs WHERE space_id = $1 AND turn > $2 AND open AND spawned_by = '' ORDER BY turn LIMIT 1`, spaceID, turn)
}

// QueuedRun is a run in the queue for a host.
type QueuedRun struct {
	RunID      string
	SpaceID    string
	WorkflowID string
	CreatedAt  time.Time
	// Woken is true if the run has been told that there is room for it, and has not asked for a host since.
	Woken bool
}

// HostQueue lists the runs that wait for a host, in the order in which they were accepted. Lock the hosts first.
func (tx *Tx) HostQueue(ctx context.Context) ([]QueuedRun, error) {
	scan := func(row *sql.Rows, queued *QueuedRun) error {
		var createdAt int64
		err := row.Scan(&queued.RunID, &queued.SpaceID, &queued.WorkflowID, &createdAt, &queued.Woken)
		queued.CreatedAt = time.UnixMicro(createdAt)
		return err
	}
	// A host that predates this table places and closes runs without taking them out of it, so those are filtered here.
	return queryRows(ctx, tx.Reader, "list the queued runs", scan, `SELECT runs.id, runs.space_id, host_queue.workflow_id, runs.created_at, host_queue.woken
		FROM host_queue JOIN runs ON runs.id = host_queue.run_id
		WHERE runs.open AND runs.placed = '' ORDER BY runs.created_at, runs.id`)
}

// JoinHostQueue adds a run to the queue for a host. One that is in it already is marked as not woken.
func (tx *Tx) JoinHostQueue(ctx context.Context, r run.Run) error {
	return tx.execute(ctx, "queue the run for a host",
		`INSERT INTO host_queue (run_id, workflow_id, woken) VALUES ($1, $2, FALSE)
		ON CONFLICT (run_id) DO UPDATE SET woken = FALSE WHERE host_queue.woken`, r.ID, r.WorkflowID)
}

// MarkWoken records that a queued run has been told that there is room for it.
func (tx *Tx) MarkWoken(ctx context.Context, runID string) error {
	return tx.execute(ctx, "mark the run as woken",
		`UPDATE host_queue SET woken = TRUE WHERE run_id = $1`, runID)
}

// LeaveHostQueue takes a run out of the queue for a host, if it is there.
func (tx *Tx) LeaveHostQueue(ctx context.Context, runID string) error {
	return tx.execute(ctx, "delete the run from the queue",
		`DELETE FROM host_queue WHERE run_id = $1`, runID)
}
