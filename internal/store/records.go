package store

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/dispatch/dispatch/internal/run"
)

// Table is one of the tables whose rows are just an id, a workspace, a group and a doc.
type Table[T any] struct {
	name, noun string
	// keys returns a record's id and workspace, and the group by which it can be listed.
	keys func(T) (id, workspaceID, group string)
}

// GoalRecord is a goal, and the pending run that each of its segments is made from.
type GoalRecord struct {
	run.Goal
	Template run.Run     `json:"template"`
	Message  run.Message `json:"message"`
}

// The tables. Tickets are grouped by their parent or orchestration, and follow-ups by their space.
var (
	Goals          = Table[GoalRecord]{"goals", "goal", func(g GoalRecord) (_, _, _ string) { return g.ID, g.WorkspaceID, g.SpaceID }}
	Tickets        = Table[run.Ticket]{"tickets", "ticket", func(t run.Ticket) (_, _, _ string) { return t.ID, t.WorkspaceID, cmp.Or(t.ParentID, t.OrchestrationID) }}
	Orchestrations = Table[run.Orchestration]{"orchestrations", "orchestration", func(o run.Orchestration) (_, _, _ string) { return o.ID, o.WorkspaceID, "" }}
	FollowUps      = Table[run.FollowUp]{"follow_ups", "follow-up", func(f run.FollowUp) (_, _, _ string) { return f.ID, f.WorkspaceID, f.SpaceID }}
	Triggers       = Table[run.Trigger]{"triggers", "trigger", func(t run.Trigger) (_, _, _ string) { return t.ID, t.WorkspaceID, "" }}
)

// Get reads a record by its whole id.
func (t Table[T]) Get(ctx context.Context, r Reader, id string) (T, error) {
	return doc[T](ctx, r, t.noun+" "+id, `SELECT doc FROM `+t.name+` WHERE id = $1`, id)
}

// Find reads a workspace's record by its id, or the start of it.
func (t Table[T]) Find(ctx context.Context, r Reader, workspaceID, prefix string) (T, error) {
	record, err := byPrefix[T](ctx, r, t.noun, t.name, prefix)
	if _, owner, _ := t.keys(record); err == nil && owner != workspaceID {
		var none T
		return none, fmt.Errorf("%s %q: %w", t.noun, prefix, ErrNotFound)
	}
	return record, err
}

// List reads a workspace's newest records, newest first.
func (t Table[T]) List(ctx context.Context, r Reader, workspaceID string) ([]T, error) {
	return docs[T](ctx, r, `SELECT doc FROM `+t.name+` WHERE workspace_id = $1 ORDER BY created_at DESC LIMIT 1000`, workspaceID)
}

// Group reads the records of a group, oldest first.
func (t Table[T]) Group(ctx context.Context, r Reader, group string) ([]T, error) {
	return docs[T](ctx, r, `SELECT doc FROM `+t.name+` WHERE group_id = $1 ORDER BY created_at`, group)
}

// Lock reads a record, and keeps other transactions from changing it until this one ends. Lock spaces and runs first.
func (t Table[T]) Lock(ctx context.Context, tx *Tx, id string) (T, error) {
	return doc[T](ctx, tx.Reader, t.noun+" "+id, `SELECT doc FROM `+t.name+` WHERE id = $1`+tx.forUpdate(), id)
}

// Put adds a record, or writes back a locked one.
func (t Table[T]) Put(ctx context.Context, tx *Tx, record T) error {
	id, workspaceID, group := t.keys(record)
	tx.touch(workspaceID)
	return tx.exec(ctx, `INSERT INTO `+t.name+` (id, workspace_id, group_id, created_at, doc) VALUES ($1, $2, $3, $4, $5)
		ON CONFLICT (id) DO UPDATE SET group_id = excluded.group_id, doc = excluded.doc`, id, workspaceID, group, time.Now().UnixNano(), jsonOf(&record))
}

// Delete removes a record.
func (t Table[T]) Delete(ctx context.Context, tx *Tx, id string) error {
	return tx.exec(ctx, `DELETE FROM `+t.name+` WHERE id = $1`, id)
}

// AddDependency records that a ticket waits for another.
func (tx *Tx) AddDependency(ctx context.Context, ticketID, onID string) error {
	return tx.exec(ctx, `INSERT INTO dependencies (on_id, ticket_id) VALUES ($1, $2) ON CONFLICT DO NOTHING`, onID, ticketID)
}

// Dependents lists the tickets that have ever been made to wait for one.
func (r Reader) Dependents(ctx context.Context, ticketID string) ([]run.Ticket, error) {
	return docs[run.Ticket](ctx, r, `SELECT doc FROM tickets JOIN dependencies ON id = ticket_id WHERE on_id = $1 ORDER BY created_at`, ticketID)
}
