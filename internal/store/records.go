package store

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/run"
)

// Table is one of the tables whose rows are just a doc and its columns.
type Table[T any] struct {
	name, noun string
	columns    func(T) columns
}

// columns are what a record can be looked up by.
type columns struct {
	id, workspaceID, group string
	// active is set while a workflow of the record's own should be running.
	active bool
	// subject decides who sees the record. It is not stored.
	subject Subject
}

// GoalRecord is a goal, and the pending run that each of its segments is made from.
type GoalRecord struct {
	automation.Goal
	Template run.Run     `json:"template"`
	Message  run.Message `json:"message"`
}

// The tables. Tickets are grouped by their parent or orchestration, and follow-ups by their space.
var (
	Goals = Table[GoalRecord]{"goals", "goal", func(g GoalRecord) columns {
		return columns{id: g.ID, workspaceID: g.WorkspaceID, group: g.SpaceID, active: g.Status == automation.Active, subject: Subject{SpaceID: g.SpaceID}}
	}}
	Tickets = Table[automation.Ticket]{"tickets", "ticket", func(t automation.Ticket) columns {
		return columns{id: t.ID, workspaceID: t.WorkspaceID, group: cmp.Or(t.ParentID, t.OrchestrationID), subject: Subject{SpaceID: t.SpaceID}}
	}}
	Orchestrations = Table[automation.Orchestration]{"orchestrations", "orchestration", func(o automation.Orchestration) columns {
		return columns{id: o.ID, workspaceID: o.WorkspaceID, active: o.Status == automation.Active, subject: Subject{RunID: o.RunID}}
	}}
	FollowUps = Table[automation.FollowUp]{"follow_ups", "follow-up", func(f automation.FollowUp) columns {
		return columns{id: f.ID, workspaceID: f.WorkspaceID, group: f.SpaceID, active: true, subject: Subject{SpaceID: f.SpaceID}}
	}}
	Triggers = Table[automation.Trigger]{"triggers", "trigger", func(t automation.Trigger) columns {
		return columns{id: t.ID, workspaceID: t.WorkspaceID}
	}}
)

// Get reads a record by its whole id.
func (t Table[T]) Get(ctx context.Context, r Reader, id string) (T, error) {
	return doc[T](ctx, r, t.noun+" "+id, `SELECT doc FROM `+t.name+` WHERE id = $1`, id)
}

// Find reads a workspace's record by its id, or the start of it.
func (t Table[T]) Find(ctx context.Context, r Reader, workspaceID, prefix string) (T, error) {
	record, err := byPrefix[T](ctx, r, t.noun, t.name, prefix)
	if err == nil && t.columns(record).workspaceID != workspaceID {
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

// Active reads the records, of all workspaces, that should have a running workflow.
func (t Table[T]) Active(ctx context.Context, r Reader) ([]T, error) {
	return docs[T](ctx, r, `SELECT doc FROM `+t.name+` WHERE active`)
}

// Lock reads a record, and keeps other transactions from changing it until this one ends. Lock spaces and runs first.
func (t Table[T]) Lock(ctx context.Context, tx *Tx, id string) (T, error) {
	return doc[T](ctx, tx.Reader, t.noun+" "+id, `SELECT doc FROM `+t.name+` WHERE id = $1`+tx.forUpdate(), id)
}

// Put adds a record, or writes back a locked one.
func (t Table[T]) Put(ctx context.Context, tx *Tx, record T) error {
	c := t.columns(record)
	tx.touch(c.workspaceID)
	return tx.exec(ctx, `INSERT INTO `+t.name+` (id, workspace_id, group_id, active, created_at, doc) VALUES ($1, $2, $3, $4, $5, $6)
		ON CONFLICT (id) DO UPDATE SET group_id = excluded.group_id, active = excluded.active, doc = excluded.doc`,
		c.id, c.workspaceID, c.group, c.active, time.Now().UnixNano(), jsonOver(ctx, tx, &record, t.name+` WHERE id = $1`, c.id))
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
func (r Reader) Dependents(ctx context.Context, ticketID string) ([]automation.Ticket, error) {
	return docs[automation.Ticket](ctx, r, `SELECT doc FROM tickets JOIN dependencies ON id = ticket_id WHERE on_id = $1 ORDER BY created_at`, ticketID)
}
