package store

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/dispatch/dispatch/internal/core/run"
)

// Space reads a space by its whole id, deleted or not.
func (r Reader) Space(ctx context.Context, id string) (run.Space, error) {
	return r.space(ctx, "space "+id, `WHERE id = $1`, id)
}

// spaces reads the spaces that an SQL clause selects. A space's maker and privacy are taken from their columns and not from its JSON,
// since an older host drops those fields when it rewrites the JSON.
func (r Reader) spaces(ctx context.Context, clause string, args ...any) ([]run.Space, error) {
	scan := func(rows *sql.Rows, space *run.Space) error {
		var makerID string
		var private bool
		err := rows.Scan(jsonOf(space), &makerID, &private)
		space.MakerID, space.Private = makerID, private
		return err
	}
	return queryRows(ctx, r, "read spaces", scan, `SELECT doc, maker_id, private FROM spaces `+clause, args...)
}

// space is spaces for one row. If there is none, it returns ErrNotFound after name.
func (r Reader) space(ctx context.Context, name, clause string, args ...any) (run.Space, error) {
	found, err := r.spaces(ctx, clause, args...)
	if err != nil {
		return run.Space{}, err
	}
	if len(found) == 0 {
		return run.Space{}, fmt.Errorf("%s: %w", name, ErrNotFound)
	}
	return found[0], nil
}

// FindSpace finds a space that has not been deleted, by its id or by its name in any letter case.
func (r Reader) FindSpace(ctx context.Context, workspaceID, name string) (run.Space, error) {
	return r.space(ctx, fmt.Sprintf("space %q", name),
		`WHERE workspace_id = $1 AND name IS NOT NULL AND (name = $2 OR id = $2)`, workspaceID, folded(name))
}

// Spaces lists the spaces that a user sees in a workspace, the most recently used first. Deleted spaces are left out.
// If repo is set, it lists only the spaces whose first repo is that one.
func (r Reader) Spaces(ctx context.Context, workspaceID, userID, repo string, limit int) ([]run.Space, error) {
	w := where{conditions: []string{"name IS NOT NULL"}}
	w.add("workspace_id = ?", workspaceID)
	w.addIf(repo != "", "first_repo = ?", run.Readable(repo))
	w.addIf(isMember(userID), spaceVisibleTo, userID)
	return r.spaces(ctx, fmt.Sprintf(`%s ORDER BY updated_at DESC LIMIT %d`, &w, limit), w.args...)
}

// AddSpace stores a new space. If the name is taken it does nothing, so the caller uses FindSpace to learn which space has the name.
func (tx *Tx) AddSpace(ctx context.Context, space run.Space) error {
	tx.notifyWorkspace(space.WorkspaceID)
	var firstRepo string
	if len(space.Repos) > 0 {
		firstRepo = run.Readable(space.Repos[0].Location)
	}
	return tx.execute(ctx, "store the new space",
		`INSERT INTO spaces (id, workspace_id, name, first_repo, updated_at, maker_id, private, doc)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8) ON CONFLICT DO NOTHING`,
		space.ID, space.WorkspaceID, folded(space.Name), firstRepo, space.UpdatedAt.UnixMilli(), space.MakerID, space.Private, jsonOf(&space))
}

// LockSpace reads a space, and keeps other transactions from locking it until this one ends.
func (tx *Tx) LockSpace(ctx context.Context, id string) (run.Space, error) {
	return tx.space(ctx, "space "+id, `WHERE id = $1`+tx.forUpdate(), id)
}

// PutSpace replaces a locked space. A deleted space is stored with a NULL name, which frees the name for a new one.
func (tx *Tx) PutSpace(ctx context.Context, space run.Space) error {
	tx.notifyWorkspace(space.WorkspaceID)
	tx.Notify(QueueTopic(space.ID))
	name := sql.NullString{String: folded(space.Name), Valid: !space.Deleted}
	return tx.execute(ctx, "update the space",
		`UPDATE spaces SET name = $2, updated_at = $3, doc = $4 WHERE id = $1`,
		space.ID, name, space.UpdatedAt.UnixMilli(), jsonOver(ctx, tx, &space, `spaces WHERE id = $1`, space.ID))
}

// DeletedSpaces lists a workspace's deleted spaces with the given id or former name, the most recently used first.
// A deleted space frees its name, so several may have had the same one.
func (r Reader) DeletedSpaces(ctx context.Context, workspaceID, name string) ([]run.Space, error) {
	deleted, err := r.spaces(ctx, `WHERE workspace_id = $1 AND name IS NULL ORDER BY updated_at DESC`, workspaceID)
	if err != nil {
		return nil, err
	}
	var named []run.Space
	for _, space := range deleted {
		if space.ID == name || folded(space.Name) == folded(name) {
			named = append(named, space)
		}
	}
	return named, nil
}
