package store

import (
	"context"
	"database/sql"

	"github.com/dispatch/dispatch/internal/core/run"
)

// LastRun returns the last run in a space that wanted accepts, leaving out subagents. It reads the runs from the newest on, until it has one.
func (r Reader) LastRun(ctx context.Context, spaceID string, wanted func(run.Run) bool) (last run.Run, found bool, err error) {
	scan := func(rows *sql.Rows, candidate *run.Run) error {
		if err := rows.Scan(jsonOf(candidate)); err != nil {
			return err
		}
		if !wanted(*candidate) {
			return nil
		}
		last, found = *candidate, true
		return errStopScan
	}
	_, err = queryRows(ctx, r, "read the space's last run", scan,
		`SELECT doc FROM runs WHERE space_id = $1 AND spawned_by = '' ORDER BY turn DESC, attempt DESC`, spaceID)
	return last, found, err
}

// SpacesBeingSynced lists the ids of the spaces that are held for a sync, on any host. It reads every space, so it is for a server's start.
func (r Reader) SpacesBeingSynced(ctx context.Context) (ids []string, err error) {
	spaces, err := queryDocs[run.Space](ctx, r, "list the spaces that are being synced", `SELECT doc FROM spaces WHERE CAST(doc AS TEXT) LIKE '%"forSync"%'`)
	for _, space := range spaces {
		if space.TakeOver != nil && space.TakeOver.ForSync {
			ids = append(ids, space.ID)
		}
	}
	return ids, err
}
