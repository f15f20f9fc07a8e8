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

// ErrStale means that events cannot be stored, because their run has closed or another writer has stored that part of its journal.
var ErrStale = errors.New("the run has moved on")

// Progress is how far a run's events have been stored.
type Progress struct {
	// Seq is the number of the last stored event.
	Seq int64
	// Offset is the position in the agent's journal up to which events have been stored.
	Offset int64
}

// Progress reads how far a run's events have been stored.
func (r Reader) Progress(ctx context.Context, runID string) (Progress, error) {
	var progress Progress
	err := r.db.QueryRowContext(ctx, `SELECT last_seq, journal_offset FROM runs WHERE id = $1`, runID).Scan(&progress.Seq, &progress.Offset)
	if err != nil {
		return Progress{}, fmt.Errorf("read the progress of run %s: %w", run.ShortID(runID), err)
	}
	return progress, nil
}

// Advance moves an open run's journal offset from one position to another, or returns ErrStale if it is not at the first.
// Calling it in the same transaction as Append ensures that each part of the journal is stored exactly once.
func (tx *Tx) Advance(ctx context.Context, runID string, from, to int64) error {
	moved, err := tx.executeAffected(ctx, "advance the journal offset",
		`UPDATE runs SET journal_offset = $3 WHERE id = $1 AND journal_offset = $2 AND open`, runID, from, to)
	if err != nil {
		return err
	}
	if !moved {
		return ErrStale
	}
	return nil
}

// Append numbers events and stores them after a run's earlier ones. It returns ErrStale if the run has closed.
func (tx *Tx) Append(ctx context.Context, runID string, events ...run.Event) error {
	if len(events) == 0 {
		return nil
	}
	lastSeq, err := queryValue[int64](ctx, tx.Reader, "number the events",
		`UPDATE runs SET last_seq = last_seq + $2 WHERE id = $1 AND open RETURNING last_seq`, runID, len(events))
	if errors.Is(err, sql.ErrNoRows) {
		return ErrStale
	}
	if err != nil {
		return err
	}
	firstSeq := lastSeq - int64(len(events)) + 1

	stored := make([]run.Event, len(events))
	for i, event := range events {
		if event.Time.IsZero() {
			event.Time = time.Now()
		}
		event.Time = event.Time.UTC()
		event.RunID = runID
		event.Seq = firstSeq + int64(i)
		stored[i] = event.Storable()
	}
	tx.Notify(RunTopic(runID))
	if err := tx.insertEvents(ctx, stored); err != nil {
		return err
	}
	for _, event := range stored {
		if event.Voids == "" {
			continue
		}
		if err := tx.voidReply(ctx, runID, event.Voids, event.Seq); err != nil {
			return err
		}
	}
	return nil
}

// voidReply marks the text deltas of a model's reply that broke off, so that readers skip them. The mark goes into the stored JSON,
// because clients are sent that unchanged. Clearing the reply column keeps a delta from being marked twice.
func (tx *Tx) voidReply(ctx context.Context, runID, replyID string, beforeSeq int64) error {
	return tx.execute(ctx, "mark a reply as void",
		`UPDATE events SET reply = '', doc = '{"void":true,' || substr(doc, 2) WHERE run_id = $1 AND reply = $2 AND seq < $3`, runID, replyID, beforeSeq)
}

const insertEvent = `INSERT INTO events (run_id, seq, reply, doc) VALUES `

// insertEvents stores events in whichever way is fastest on this database.
func (tx *Tx) insertEvents(ctx context.Context, events []run.Event) error {
	if tx.postgres {
		return tx.insertEventBatches(ctx, events)
	}
	return tx.insertEventsSingly(ctx, events)
}

// insertEventBatches stores many events with each statement, which saves round trips to PostgreSQL.
func (tx *Tx) insertEventBatches(ctx context.Context, events []run.Event) error {
	for batch := range slices.Chunk(events, 500) {
		var values []string
		var args []any
		for _, event := range batch {
			n := len(args)
			values = append(values, fmt.Sprintf("($%d, $%d, $%d, $%d)", n+1, n+2, n+3, n+4))
			args = append(args, event.RunID, event.Seq, event.Reply, jsonOf(&event))
		}
		if err := tx.execute(ctx, "store events", insertEvent+strings.Join(values, ","), args...); err != nil {
			return err
		}
	}
	return nil
}

// insertEventsSingly stores events one by one, since SQLite is slow to parse a statement with many rows.
func (tx *Tx) insertEventsSingly(ctx context.Context, events []run.Event) error {
	// Given a context that can be cancelled, the driver starts a goroutine for each row to watch it.
	// That is not needed, since the transaction as a whole is rolled back when ctx ends.
	ctx = context.WithoutCancel(ctx)
	for _, event := range events {
		if err := tx.execute(ctx, "store an event", insertEvent+`($1, $2, $3, $4)`, event.RunID, event.Seq, event.Reply, jsonOf(&event)); err != nil {
			return err
		}
	}
	return nil
}

// Events reads the page of a run's events that follows the one numbered after.
func (r Reader) Events(ctx context.Context, runID string, after int64) (Page, error) {
	return r.page(ctx, `events WHERE run_id = $1`, runID, after)
}

// Ended reports whether a run has closed, after which it gets no more events.
func (r Reader) Ended(ctx context.Context, runID string) (bool, error) {
	return queryValue[bool](ctx, r, "check whether the run has ended",
		`SELECT NOT open FROM runs WHERE id = $1`, runID)
}

// EachEvent calls visit for each stored event of a run, in order. It keeps only one page in memory at a time.
func (r Reader) EachEvent(ctx context.Context, runID string, visit func(run.Event)) error {
	return r.eachEvent(ctx, `events WHERE run_id = $1`, runID, visit)
}

// EachEventButText is EachEvent without the pieces of the model's replies, which are most of a run's events.
func (r Reader) EachEventButText(ctx context.Context, runID string, visit func(run.Event)) error {
	return r.eachEvent(ctx, `events WHERE run_id = $1 AND reply = ''`, runID, visit)
}

func (r Reader) eachEvent(ctx context.Context, from, runID string, visit func(run.Event)) error {
	var after int64
	for {
		page, err := r.page(ctx, from, runID, after)
		if err != nil {
			return err
		}
		for _, item := range page {
			var event run.Event
			if err := json.Unmarshal(item.JSON, &event); err != nil {
				return fmt.Errorf("decode event %d of run %s: %w", item.Seq, run.ShortID(runID), err)
			}
			visit(event)
			after = item.Seq
		}
		if !page.Full() {
			return nil
		}
	}
}
