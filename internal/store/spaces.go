package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/dispatch/dispatch/internal/core/run"
)

// Space reads a space by its whole id, deleted or not.
func (r Reader) Space(ctx context.Context, id string) (run.Space, error) {
	return r.space(ctx, "space "+id, `WHERE id = $1`, id)
}

// spaces reads the spaces that a clause selects. Who may see one comes from its columns, which an older host leaves alone.
func (r Reader) spaces(ctx context.Context, clause string, args ...any) ([]run.Space, error) {
	scan := func(rows *sql.Rows, space *run.Space) error {
		var makerID string
		var private bool
		err := rows.Scan(jsonOf(space), &makerID, &private)
		space.MakerID, space.Private = makerID, private
		return err
	}
	return rows(ctx, r, scan, `SELECT doc, maker_id, private FROM spaces `+clause, args...)
}

// space is spaces for one row. what names the space in the error for none.
func (r Reader) space(ctx context.Context, what, clause string, args ...any) (run.Space, error) {
	found, err := r.spaces(ctx, clause, args...)
	if err != nil {
		return run.Space{}, err
	}
	if len(found) == 0 {
		return run.Space{}, fmt.Errorf("%s: %w", what, ErrNotFound)
	}
	return found[0], nil
}

// FindSpace finds a workspace's live space by name or id.
func (r Reader) FindSpace(ctx context.Context, workspaceID, name string) (run.Space, error) {
	return r.space(ctx, fmt.Sprintf("space %q", name),
		`WHERE workspace_id = $1 AND name IS NOT NULL AND (name = $2 OR id = $2)`, workspaceID, folded(name))
}

// Spaces lists the live spaces that a user sees in a workspace, the last used first. A repo keeps to those that start with it.
func (r Reader) Spaces(ctx context.Context, workspaceID, userID, repo string, limit int) ([]run.Space, error) {
	w := where{conditions: []string{"name IS NOT NULL"}}
	w.add(true, "workspace_id = ?", workspaceID)
	w.add(repo != "", "first_repo = ?", run.Readable(repo))
	w.add(isMember(userID), spaceVisibleTo, userID)
	return r.spaces(ctx, fmt.Sprintf(`%s ORDER BY updated_at DESC LIMIT %d`, &w, limit), w.args...)
}

// AddSpace stores a new space, unless its name is taken. Either way, FindSpace then finds one.
func (tx *Tx) AddSpace(ctx context.Context, space run.Space) error {
	tx.touch(space.WorkspaceID)
	var firstRepo string
	if len(space.Repos) > 0 {
		firstRepo = run.Readable(space.Repos[0].Location)
	}
	return tx.exec(ctx, `INSERT INTO spaces (id, workspace_id, name, first_repo, updated_at, maker_id, private, doc)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8) ON CONFLICT DO NOTHING`,
		space.ID, space.WorkspaceID, folded(space.Name), firstRepo, space.UpdatedAt.UnixMilli(), space.MakerID, space.Private, jsonOf(&space))
}

// LockSpace reads a space, and keeps other transactions from locking it until this one ends.
func (tx *Tx) LockSpace(ctx context.Context, id string) (run.Space, error) {
	return tx.space(ctx, "space "+id, `WHERE id = $1`+tx.forUpdate(), id)
}

// PutSpace writes back a locked space.
func (tx *Tx) PutSpace(ctx context.Context, space run.Space) error {
	tx.touch(space.WorkspaceID)
	tx.Notify(QueueTopic(space.ID))
	return tx.exec(ctx, `UPDATE spaces SET name = $2, updated_at = $3, doc = $4 WHERE id = $1`,
		space.ID, sql.NullString{String: folded(space.Name), Valid: !space.Deleted}, space.UpdatedAt.UnixMilli(), jsonOver(ctx, tx, &space, `spaces WHERE id = $1`, space.ID))
}

// Session returns what an agent can resume in a space, or the zero Session.
func (r Reader) Session(ctx context.Context, spaceID, agentID string) (run.Session, error) {
	session, err := doc[run.Session](ctx, r, "session", `SELECT doc FROM sessions WHERE space_id = $1 AND agent_id = $2`, spaceID, agentID)
	if errors.Is(err, ErrNotFound) {
		err = nil
	}
	return session, err
}

// PutSession replaces an agent's session in a space. The zero Session forgets it.
func (tx *Tx) PutSession(ctx context.Context, spaceID, agentID string, session run.Session) error {
	return tx.exec(ctx, `INSERT INTO sessions (space_id, agent_id, doc) VALUES ($1, $2, $3)
		ON CONFLICT (space_id, agent_id) DO UPDATE SET doc = excluded.doc`,
		spaceID, agentID, jsonOver(ctx, tx, &session, `sessions WHERE space_id = $1 AND agent_id = $2`, spaceID, agentID))
}
