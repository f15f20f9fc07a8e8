package store

import (
	"context"
	"time"

	"github.com/dispatch/dispatch/internal/core/run"
)

// Expire deletes the bulky data from before a time: the domain events, and the prompts and events of the runs that had ended by then.
// Each run keeps its log and its final done event. Each is expired in a transaction of its own, so that live runs are not held up.
func (s *Store) Expire(ctx context.Context, before time.Time) error {
	var createdAfter int64
	for {
		batch, err := queryDocs[run.Run](ctx, s.Reader, "list the old runs",
			`SELECT doc FROM runs WHERE NOT expired AND created_at > $1 AND created_at < $2 ORDER BY created_at LIMIT 100`,
			createdAfter, before.UnixMicro())
		if err != nil {
			return err
		}
		if len(batch) == 0 {
			break
		}
		for _, r := range batch {
			createdAfter = r.CreatedAt.UnixMicro()
			if !r.Closed() || !r.EndedAt.Before(before) {
				continue
			}
			if err := s.Write(ctx, func(tx *Tx) error { return tx.expireRun(ctx, r.ID) }); err != nil {
				return err
			}
		}
	}
	return s.Write(ctx, func(tx *Tx) error {
		return tx.execute(ctx, "delete old domain events", `DELETE FROM feed WHERE created_at < $1`, before.UnixMilli())
	})
}

// expireRun deletes a closed run's prompt and all its events but the last, and records that it has done so.
func (tx *Tx) expireRun(ctx context.Context, runID string) error {
	r, err := tx.LockRun(ctx, runID)
	if err != nil {
		return err
	}
	for _, statement := range []string{
		`DELETE FROM events WHERE run_id = $1 AND seq < (SELECT last_seq FROM runs WHERE id = $1)`,
		`DELETE FROM prompts WHERE run_id = $1`,
		`DELETE FROM trace_exports WHERE run_id = $1`,
		`UPDATE runs SET expired = TRUE WHERE id = $1`,
	} {
		if err := tx.execute(ctx, "expire run "+run.ShortID(runID), statement, runID); err != nil {
			return err
		}
	}
	r.EventsExpired = true
	return tx.PutRun(ctx, r)
}
