package store

import (
	"context"

	"github.com/dispatch/dispatch/internal/core/run"
)

// A work archive is a copy of a space's saved work in the database, from which another host can rebuild the worktrees.
// Archives are rows of the table parcels. Its column passing marks a temporary archive.

// PutArchive makes an archive the latest of its space. One that is stored already is not stored again.
// A temporary archive, such as the periodic save of a live run, is deleted by the next PutArchive, unless KeepArchive is called first.
func (tx *Tx) PutArchive(ctx context.Context, spaceID string, archive run.WorkArchive, temporary bool) error {
	if err := tx.execute(ctx, "store the work archive",
		`DELETE FROM parcels WHERE space_id = $1 AND passing AND id <> $2`, spaceID, archive.ID); err != nil {
		return err
	}
	return tx.execute(ctx, "store the work archive",
		`INSERT INTO parcels (id, space_id, passing, seq, doc)
		SELECT $1, CAST($2 AS TEXT), $3, COALESCE(MAX(seq), 0) + 1, $4 FROM parcels WHERE space_id = $2
		ON CONFLICT (id) DO UPDATE SET seq = excluded.seq, passing = parcels.passing AND excluded.passing`, archive.ID, spaceID, temporary, jsonOf(&archive))
}

// KeepArchive makes a temporary archive permanent.
func (tx *Tx) KeepArchive(ctx context.Context, id string) error {
	return tx.execute(ctx, "keep the work archive",
		`UPDATE parcels SET passing = FALSE WHERE id = $1`, id)
}

// Archive reads an archive by its id.
func (r Reader) Archive(ctx context.Context, id string) (run.WorkArchive, error) {
	return queryDoc[run.WorkArchive](ctx, r, "the shared copy of that work", `SELECT doc FROM parcels WHERE id = $1`, id)
}

// LatestArchive reads the archive of a space's latest saved work.
func (r Reader) LatestArchive(ctx context.Context, spaceID string) (run.WorkArchive, error) {
	return queryDoc[run.WorkArchive](ctx, r, "saved work", `SELECT doc FROM parcels WHERE space_id = $1 ORDER BY seq DESC LIMIT 1`, spaceID)
}

// DeleteArchives deletes all the archives of a space.
func (tx *Tx) DeleteArchives(ctx context.Context, spaceID string) error {
	return tx.execute(ctx, "delete the work archives",
		`DELETE FROM parcels WHERE space_id = $1`, spaceID)
}
