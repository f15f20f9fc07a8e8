package store

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/run"
)

// Table holds the queries of one of the five automation tables, which all have the same columns.
type Table[T any] struct {
	// name is the name in SQL, and noun is what errors call one record.
	name, noun string
	columns    func(T) columns
}

// columns are the fields of a record that are stored beside its JSON, so that it can be looked up by them.
type columns struct {
	id, workspaceID, group string
	// active is set while the record should have a running workflow.
	active bool
	// subject decides who sees the record. It is not stored.
	subject Subject
}

// GoalRecord is a goal as it is stored, with the run and the task from which each of its segments is copied.
type GoalRecord struct {
	automation.Goal
	Template run.Run     `json:"template"`
	Message  run.Message `json:"message"`
}

// The automation tables.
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
	return queryDoc[T](ctx, r, t.noun+" "+id, `SELECT doc FROM `+t.name+` WHERE id = $1`, id)
}

// Find reads a record of a workspace by its id, or the start of it.
func (t Table[T]) Find(ctx context.Context, r Reader, workspaceID, prefix string) (T, error) {
	var none T
	record, err := queryByPrefix[T](ctx, r, t.noun, t.name, prefix)
	if err != nil {
		return none, err
	}
	if t.columns(record).workspaceID != workspaceID {
		return none, fmt.Errorf("%s %q: %w", t.noun, prefix, ErrNotFound)
	}
	return record, nil
}

// List returns a workspace's 1,000 newest records, newest first.
func (t Table[T]) List(ctx context.Context, r Reader, workspaceID string) ([]T, error) {
	return queryDocs[T](ctx, r, "list the "+t.noun+"s",
		`SELECT doc FROM `+t.name+` WHERE workspace_id = $1 ORDER BY created_at DESC LIMIT 1000`, workspaceID)
}

// Group lists the records of one group, oldest first. For Tickets, a group is the children of a parent or the tickets of an orchestration.
// For Goals and FollowUps, it is those of one space.
func (t Table[T]) Group(ctx context.Context, r Reader, group string) ([]T, error) {
	return queryDocs[T](ctx, r, "list a group of "+t.noun+"s",
		`SELECT doc FROM `+t.name+` WHERE group_id = $1 ORDER BY created_at`, group)
}

// Active lists the records, in all workspaces, that should have a running workflow.
func (t Table[T]) Active(ctx context.Context, r Reader) ([]T, error) {
	return queryDocs[T](ctx, r, "list the active "+t.noun+"s",
		`SELECT doc FROM `+t.name+` WHERE active`)
}

// Lock reads a record, and keeps other transactions from changing it until this one ends. Lock its space first.
func (t Table[T]) Lock(ctx context.Context, tx *Tx, id string) (T, error) {
	return queryDoc[T](ctx, tx.Reader, t.noun+" "+id, `SELECT doc FROM `+t.name+` WHERE id = $1`+tx.forUpdate(), id)
}

// Put adds a record, or replaces a locked one.
func (t Table[T]) Put(ctx context.Context, tx *Tx, record T) error {
	row := t.columns(record)
	tx.notifyWorkspace(row.workspaceID)
	return tx.execute(ctx, "store the "+t.noun,
		`INSERT INTO `+t.name+` (id, workspace_id, group_id, active, created_at, doc) VALUES ($1, $2, $3, $4, $5, $6)
		ON CONFLICT (id) DO UPDATE SET group_id = excluded.group_id, active = excluded.active, doc = excluded.doc`,
		row.id, row.workspaceID, row.group, row.active, time.Now().UnixNano(), jsonOver(ctx, tx, &record, t.name+` WHERE id = $1`, row.id))
}

// Delete removes a record.
func (t Table[T]) Delete(ctx context.Context, tx *Tx, id string) error {
	return tx.execute(ctx, "delete the "+t.noun,
		`DELETE FROM `+t.name+` WHERE id = $1`, id)
}

// AddDependency records that the ticket ticketID waits for the ticket onID, so that Dependents finds it.
func (tx *Tx) AddDependency(ctx context.Context, ticketID, onID string) error {
	return tx.execute(ctx, "store the dependency",
		`INSERT INTO dependencies (on_id, ticket_id) VALUES ($1, $2) ON CONFLICT DO NOTHING`, onID, ticketID)
}

// RemoveDependency undoes AddDependency.
func (tx *Tx) RemoveDependency(ctx context.Context, ticketID, onID string) error {
	return tx.execute(ctx, "remove the dependency", `DELETE FROM dependencies WHERE on_id = $1 AND ticket_id = $2`, onID, ticketID)
}

// Dependents lists the tickets that depend on the given one, whatever their status.
func (r Reader) Dependents(ctx context.Context, ticketID string) ([]automation.Ticket, error) {
	return queryDocs[automation.Ticket](ctx, r, "list the dependent tickets",
		`SELECT doc FROM tickets JOIN dependencies ON id = ticket_id WHERE on_id = $1 ORDER BY created_at`, ticketID)
}
