package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dispatch/dispatch/internal/core/run"
)

// ErrStale means that the run has closed, or that someone else has stored this part of its journal.
var ErrStale = errors.New("the run has moved on")

// Progress is how far a run's events have been stored.
type Progress struct {
	Seq int64
	// Offset is the position in the journal up to which events are stored.
	Offset int64
}

// Progress reads a run's progress.
func (r Reader) Progress(ctx context.Context, runID string) (p Progress, err error) {
	err = r.db.QueryRowContext(ctx, `SELECT last_seq, journal_offset FROM runs WHERE id = $1`, runID).Scan(&p.Seq, &p.Offset)
	return p, err
}

// Advance moves a run's journal offset. Together with Append in one transaction, it stores each part of the journal once.
func (tx *Tx) Advance(ctx context.Context, runID string, from, to int64) error {
	moved, err := tx.changed(ctx, `UPDATE runs SET journal_offset = $3 WHERE id = $1 AND journal_offset = $2 AND open`, runID, from, to)
	if err == nil && !moved {
		return ErrStale
	}
	return err
}

// Append numbers and stores events of an open run.
func (tx *Tx) Append(ctx context.Context, runID string, events ...run.Event) error {
	if len(events) == 0 {
		return nil
	}
	var last int64
	err := tx.db.QueryRowContext(ctx, `UPDATE runs SET last_seq = last_seq + $2 WHERE id = $1 AND open RETURNING last_seq`, runID, len(events)).Scan(&last)
	if errors.Is(err, sql.ErrNoRows) {
		return ErrStale
	}
	if err != nil {
		return err
	}
	stored := make([]run.Event, len(events))
	for i, event := range events {
		if event.Time.IsZero() {
			event.Time = time.Now()
		}
		event.RunID, event.Seq, event.Time = runID, last-int64(len(events)-1-i), event.Time.UTC()
		stored[i] = event.Storable()
	}
	tx.Notify(RunTopic(runID))
	if err := tx.insertEvents(ctx, stored); err != nil {
		return err
	}
	for _, event := range stored {
		if event.Voids != "" {
			if err := tx.void(ctx, runID, event.Voids, event.Seq); err != nil {
				return err
			}
		}
	}
	return nil
}

// void marks a reply's deltas in their JSON, which followers are sent as it is. Forgetting the reply marks each only once.
func (tx *Tx) void(ctx context.Context, runID, reply string, before int64) error {
	return tx.exec(ctx, `UPDATE events SET reply = '', doc = '{"void":true,' || substr(doc, 2) WHERE run_id = $1 AND reply = $2 AND seq < $3`, runID, reply, before)
}

// insertEvents takes each database's quick way: many rows a statement on PostgreSQL, one reused statement on SQLite.
func (tx *Tx) insertEvents(ctx context.Context, events []run.Event) error {
	const insert = `INSERT INTO events (run_id, seq, reply, doc) VALUES `
	if tx.postgres {
		for chunk := range slices.Chunk(events, 500) {
			var values []string
			var args []any
			for i, e := range chunk {
				values = append(values, fmt.Sprintf("($%d, $%d, $%d, $%d)", 4*i+1, 4*i+2, 4*i+3, 4*i+4))
				args = append(args, e.RunID, e.Seq, e.Reply, jsonOf(&e))
			}
			if err := tx.exec(ctx, insert+strings.Join(values, ","), args...); err != nil {
				return err
			}
		}
		return nil
	}
	statement, err := tx.tx.PrepareContext(ctx, insert+`($1, $2, $3, $4)`)
	if err != nil {
		return err
	}
	defer statement.Close()
	// The transaction still ends with ctx. The driver would start a goroutine for each row to watch it too.
	ctx = context.WithoutCancel(ctx)
	for _, e := range events {
		if _, err := statement.ExecContext(ctx, e.RunID, e.Seq, e.Reply, jsonOf(&e)); err != nil {
			return err
		}
	}
	return nil
}

// Events reads the next page of a run's events after a seq.
func (r Reader) Events(ctx context.Context, runID string, after int64) (Page, error) {
	return r.page(ctx, `events WHERE run_id = $1`, runID, after)
}

// Ended reports whether a run has closed, and so has all its events.
func (r Reader) Ended(ctx context.Context, runID string) (ended bool, err error) {
	err = r.db.QueryRowContext(ctx, `SELECT NOT open FROM runs WHERE id = $1`, runID).Scan(&ended)
	return ended, err
}

// EachEvent visits a run's stored events in order, holding one page at a time.
func (r Reader) EachEvent(ctx context.Context, runID string, visit func(run.Event)) error {
	for after := int64(0); ; {
		page, err := r.Events(ctx, runID, after)
		for _, item := range page {
			var event run.Event
			if err := json.Unmarshal(item.JSON, &event); err != nil {
				return err
			}
			visit(event)
			after = item.Seq
		}
		if !page.Full() {
			return err
		}
	}
}
