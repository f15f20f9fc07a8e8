package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/run"
)

// backfillSpaceAccess decides who may see the spaces that were stored without a maker. Until then only the owner sees them.
// It runs at every start, so a start that is cut short after the migration leaves none undecided.
func (tx *Tx) backfillSpaceAccess(ctx context.Context) error {
	spaces, err := tx.spaces(ctx, `WHERE maker_id = '' ORDER BY id`+tx.forUpdate())
	if err != nil || len(spaces) == 0 {
		return err
	}
	undecided := map[string]run.Space{}
	for _, space := range spaces {
		workspace, err := tx.Workspace(ctx, space.WorkspaceID)
		if err != nil {
			return err
		}
		// Only the owner could name a repo that is not linked.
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

// firstActingUser is for whom a space's first run acted, or the owner if it has had none.
func (r Reader) firstActingUser(ctx context.Context, spaceID string) (string, error) {
	first, err := doc[run.Run](ctx, r, "run", `SELECT doc FROM runs WHERE space_id = $1 AND spawned_by = '' ORDER BY turn, attempt LIMIT 1`, spaceID)
	if err != nil && !errors.Is(err, ErrNotFound) {
		return "", err
	}
	if first.ActingUserID == "" {
		return run.Owner, nil
	}
	return first.ActingUserID, nil
}

// spreadPrivacyOverTickets makes a ticket's space private too if it gets the work of a private one: of a dependency, or of a child.
func (r Reader) spreadPrivacyOverTickets(ctx context.Context, spaces map[string]run.Space) error {
	type flow struct{ from, to automation.Ticket }
	scan := func(rows *sql.Rows, f *flow) error { return rows.Scan(jsonOf(&f.from), jsonOf(&f.to)) }
	flows, err := rows(ctx, r, scan, `
		SELECT a.doc, b.doc FROM dependencies JOIN tickets a ON a.id = on_id JOIN tickets b ON b.id = ticket_id
		UNION ALL SELECT a.doc, b.doc FROM tickets a JOIN tickets b ON b.id = a.group_id`)
	if err != nil {
		return fmt.Errorf("read the links between tickets: %w", err)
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
