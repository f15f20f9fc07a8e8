package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/run"
)

// backfillSpaceAccess decides who may see the spaces that an older version stored without a maker. Until it has, only the owner sees them.
// It runs at every start, so it also completes an upgrade that was interrupted after the migration.
func (tx *Tx) backfillSpaceAccess(ctx context.Context) error {
	spaces, err := tx.spaces(ctx, `WHERE maker_id = '' ORDER BY id`+tx.forUpdate())
	if err != nil {
		return err
	}
	if len(spaces) == 0 {
		return nil
	}
	undecided := map[string]run.Space{}
	for _, space := range spaces {
		workspace, err := tx.Workspace(ctx, space.WorkspaceID)
		if err != nil {
			return err
		}
		// Only the owner could ask for a repo that is not linked to the workspace, so such a space becomes private to the owner.
		space.MakerID = run.Owner
		space.Private = !workspace.LinksAll(space.Repos)
		if !space.Private {
			if space.MakerID, err = tx.firstActingUser(ctx, space.ID); err != nil {
				return err
			}
		}
		undecided[space.ID] = space
	}
	if err := tx.spreadPrivacyOverTickets(ctx, undecided); err != nil {
		return err
	}
	for _, space := range undecided {
		if err := tx.SetSpaceAccess(ctx, space); err != nil {
			return fmt.Errorf("record who may see the space %s: %w", space.Name, err)
		}
	}
	return nil
}

// firstActingUser returns the user for whom a space's first run acted, or the owner if the space has had no run.
func (r Reader) firstActingUser(ctx context.Context, spaceID string) (string, error) {
	first, err := queryDoc[run.Run](ctx, r, "run", `SELECT doc FROM runs WHERE space_id = $1 AND spawned_by = '' ORDER BY turn, attempt LIMIT 1`, spaceID)
	if err != nil && !errors.Is(err, ErrNotFound) {
		return "", err
	}
	if first.ActingUserID == "" {
		return run.Owner, nil
	}
	return first.ActingUserID, nil
}

// spreadPrivacyOverTickets makes a ticket's space private if it receives work from a private one, as that ticket's dependent or parent.
// It repeats until nothing changes, so that privacy spreads along whole chains of tickets.
func (r Reader) spreadPrivacyOverTickets(ctx context.Context, spaces map[string]run.Space) error {
	type flow struct{ from, to automation.Ticket }
	scan := func(rows *sql.Rows, f *flow) error { return rows.Scan(jsonOf(&f.from), jsonOf(&f.to)) }
	flows, err := queryRows(ctx, r, "read the links between tickets", scan, `
		SELECT a.doc, b.doc FROM dependencies JOIN tickets a ON a.id = on_id JOIN tickets b ON b.id = ticket_id
		UNION ALL SELECT a.doc, b.doc FROM tickets a JOIN tickets b ON b.id = a.group_id`)
	if err != nil {
		return err
	}
	for changed := true; changed; {
		changed = false
		for _, f := range flows {
			to, undecided := spaces[f.to.SpaceID]
			if undecided && !to.Private && spaces[f.from.SpaceID].Private {
				to.MakerID, to.Private = run.Owner, true
				spaces[to.ID] = to
				changed = true
			}
		}
	}
	return nil
}
