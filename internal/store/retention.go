package store

import (
	"context"
	"database/sql"
	"time"

	"github.com/dispatch/dispatch/internal/core/run"
)

// Expire deletes the domain events from before a time, and the prompts and the events, but for done, of the runs that had ended by then.
// Each run has a transaction of its own, so that live runs do not wait.
func (s *Store) Expire(ctx context.Context, before time.Time) error {
	for after := int64(0); ; {
		old, err := docs[run.Run](ctx, s.Reader, `SELECT doc FROM runs WHERE NOT expired AND created_at > $1 AND created_at < $2 ORDER BY created_at LIMIT 100`, after, before.UnixMicro())
		if err != nil {
			return err
		}
		if len(old) == 0 {
			return s.Write(ctx, func(tx *Tx) error { return tx.exec(ctx, `DELETE FROM feed WHERE created_at < $1`, before.UnixMilli()) })
		}
		for _, r := range old {
			if after = r.CreatedAt.UnixMicro(); r.Closed() && r.EndedAt.Before(before) {
				if err := s.Write(ctx, func(tx *Tx) error { return tx.expire(ctx, r.ID) }); err != nil {
					return err
				}
			}
		}
	}
}

func (tx *Tx) expire(ctx context.Context, runID string) error {
	r, err := tx.LockRun(ctx, runID)
	for _, statement := range []string{
		`DELETE FROM events WHERE run_id = $1 AND seq < (SELECT last_seq FROM runs WHERE id = $1)`,
		`DELETE FROM prompts WHERE run_id = $1`,
		`UPDATE runs SET expired = TRUE WHERE id = $1`,
	} {
		if err == nil {
			err = tx.exec(ctx, statement, runID)
		}
	}
	if r.EventsExpired = true; err != nil {
		return err
	}
	return tx.PutRun(ctx, r)
}

// ForgetSessions is for a space whose folder, and so its agents' homes, is gone.
func (tx *Tx) ForgetSessions(ctx context.Context, spaceID string) error {
	return tx.exec(ctx, `DELETE FROM sessions WHERE space_id = $1`, spaceID)
}

// LastProvisioned reads the latest top run that had a space's worktrees.
func (r Reader) LastProvisioned(ctx context.Context, spaceID string) (last run.Run, found bool, err error) {
	scan := func(rows *sql.Rows, candidate *run.Run) error {
		if err := rows.Scan(jsonOf(candidate)); err != nil || candidate.Host == "" {
			return err
		}
		last, found = *candidate, true
		return errEnough
	}
	_, err = rows(ctx, r, scan, `SELECT doc FROM runs WHERE space_id = $1 AND spawned_by = '' ORDER BY turn DESC, attempt DESC`, spaceID)
	return last, found, err
}
