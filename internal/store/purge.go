package store

import (
	"context"

	"github.com/dispatch/dispatch/internal/core/run"
)

// DeletedSpaces lists a workspace's deleted spaces that had a name or have an id, the last used first. Names are used again, so there may be several.
func (r Reader) DeletedSpaces(ctx context.Context, workspaceID, name string) ([]run.Space, error) {
	deleted, err := r.spaces(ctx, `WHERE workspace_id = $1 AND name IS NULL ORDER BY updated_at DESC`, workspaceID)
	var named []run.Space
	for _, space := range deleted {
		if space.ID == name || folded(space.Name) == folded(name) {
			named = append(named, space)
		}
	}
	return named, err
}

// DeleteParcels deletes every shared copy of a space's saved work.
func (tx *Tx) DeleteParcels(ctx context.Context, spaceID string) error {
	return tx.exec(ctx, `DELETE FROM parcels WHERE space_id = $1`, spaceID)
}
