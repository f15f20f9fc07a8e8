package store

import (
	"context"
	"database/sql"

	"github.com/dispatch/dispatch/internal/core/run"
)

// Room is notified when a host may have room for another run.
const Room Topic = "room"

// Hosts lists the hosts by name, each with the number of runs that it has now. Subagents are not counted.
func (r Reader) Hosts(ctx context.Context) ([]run.Host, error) {
	scan := func(rows *sql.Rows, host *run.Host) error { return rows.Scan(jsonOf(host), &host.Runs) }
	return queryRows(ctx, r, "list the hosts", scan,
		`SELECT doc, (SELECT COUNT(*) FROM runs WHERE open AND placed = name AND spawned_by = '') FROM hosts ORDER BY name`)
}

// LockHosts lists the hosts and locks them all, so that no other transaction can change one or place a run.
// A transaction that also needs a space must lock the space first.
func (tx *Tx) LockHosts(ctx context.Context) ([]run.Host, error) {
	if tx.postgres {
		if err := tx.execute(ctx, "lock the hosts",
			`SELECT 1 FROM hosts ORDER BY name`+tx.forUpdate()); err != nil {
			return nil, err
		}
	}
	return tx.Hosts(ctx)
}

// PutHost adds a host, or replaces a locked one.
func (tx *Tx) PutHost(ctx context.Context, host run.Host) error {
	tx.Notify(Room)
	return tx.execute(ctx, "store the host",
		`INSERT INTO hosts (name, doc) VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET doc = excluded.doc`,
		host.Name, jsonOver(ctx, tx, &host, `hosts WHERE name = $1`, host.Name))
}

// DeleteHost removes a locked host from the list.
func (tx *Tx) DeleteHost(ctx context.Context, name string) error {
	return tx.execute(ctx, "delete the host",
		`DELETE FROM hosts WHERE name = $1`, name)
}

// PlacedOn lists the open runs that a host has been given.
func (r Reader) PlacedOn(ctx context.Context, host string) ([]run.Run, error) {
	return queryDocs[run.Run](ctx, r, "list a host's runs",
		`SELECT doc FROM runs WHERE open AND placed = $1`, host)
}
