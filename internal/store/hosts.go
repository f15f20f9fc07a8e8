package store

import (
	"context"
	"database/sql"

	"github.com/dispatch/dispatch/internal/core/run"
)

// Room wakes when a host may have room for another run.
const Room Topic = "room"

// Shared reports whether other hosts can use this database.
func (s *Store) Shared() bool { return s.readers == s.writer }

// Hosts lists the hosts by name.
func (r Reader) Hosts(ctx context.Context) ([]run.Host, error) {
	return rows(ctx, r, func(rows *sql.Rows, h *run.Host) error { return rows.Scan(jsonOf(h), &h.Runs) },
		`SELECT doc, (SELECT COUNT(*) FROM runs WHERE open AND placed = name AND spawned_by = '') FROM hosts ORDER BY name`)
}

// LockHosts is Hosts that keeps other transactions from changing any, or placing a run. Lock a space before them, and its runs after.
func (tx *Tx) LockHosts(ctx context.Context) ([]run.Host, error) {
	if tx.postgres {
		if err := tx.exec(ctx, `SELECT 1 FROM hosts ORDER BY name`+tx.forUpdate()); err != nil {
			return nil, err
		}
	}
	return tx.Hosts(ctx)
}

// PutHost adds a host, or writes back a locked one.
func (tx *Tx) PutHost(ctx context.Context, h run.Host) error {
	tx.Notify(Room)
	return tx.exec(ctx, `INSERT INTO hosts (name, doc) VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET doc = excluded.doc`,
		h.Name, jsonOver(ctx, tx, &h, `hosts WHERE name = $1`, h.Name))
}

// DeleteHost removes a locked host from the list.
func (tx *Tx) DeleteHost(ctx context.Context, name string) error {
	return tx.exec(ctx, `DELETE FROM hosts WHERE name = $1`, name)
}

// PlacedOn lists the open runs that a host has been given.
func (r Reader) PlacedOn(ctx context.Context, host string) ([]run.Run, error) {
	return docs[run.Run](ctx, r, `SELECT doc FROM runs WHERE open AND placed = $1`, host)
}

// PutArchive makes a parcel its space's latest, and stores it unless it has been. A passing one goes when the next comes, unless KeepParcel is called first.
func (tx *Tx) PutArchive(ctx context.Context, spaceID string, parcel run.WorkArchive, passing bool) error {
	if err := tx.exec(ctx, `DELETE FROM parcels WHERE space_id = $1 AND passing AND id <> $2`, spaceID, parcel.ID); err != nil {
		return err
	}
	return tx.exec(ctx, `INSERT INTO parcels (id, space_id, passing, seq, doc)
		SELECT $1, CAST($2 AS TEXT), $3, COALESCE(MAX(seq), 0) + 1, $4 FROM parcels WHERE space_id = $2
		ON CONFLICT (id) DO UPDATE SET seq = excluded.seq, passing = parcels.passing AND excluded.passing`, parcel.ID, spaceID, passing, jsonOf(&parcel))
}

// KeepArchive makes a passing parcel last, since it is all that is left of a run's work.
func (tx *Tx) KeepArchive(ctx context.Context, id string) error {
	return tx.exec(ctx, `UPDATE parcels SET passing = FALSE WHERE id = $1`, id)
}

// Archive reads saved work by its parcel's id.
func (r Reader) Archive(ctx context.Context, id string) (run.WorkArchive, error) {
	return doc[run.WorkArchive](ctx, r, "the shared copy of that work", `SELECT doc FROM parcels WHERE id = $1`, id)
}

// LatestArchive reads a space's latest saved work.
func (r Reader) LatestArchive(ctx context.Context, spaceID string) (run.WorkArchive, error) {
	return doc[run.WorkArchive](ctx, r, "saved work", `SELECT doc FROM parcels WHERE space_id = $1 ORDER BY seq DESC LIMIT 1`, spaceID)
}
