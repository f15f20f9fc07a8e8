package store

import (
	"context"
	"errors"

	"github.com/dispatch/dispatch/internal/core/run"
)

// Session returns the session that an agent can resume in a space, or the zero Session if it has none.
func (r Reader) Session(ctx context.Context, spaceID, agentID string) (run.Session, error) {
	session, err := queryDoc[run.Session](ctx, r, "session", `SELECT doc FROM sessions WHERE space_id = $1 AND agent_id = $2`, spaceID, agentID)
	if errors.Is(err, ErrNotFound) {
		return run.Session{}, nil
	}
	return session, err
}

// PutSession replaces an agent's session in a space. Storing the zero Session makes the agent start a fresh one.
func (tx *Tx) PutSession(ctx context.Context, spaceID, agentID string, session run.Session) error {
	return tx.execute(ctx, "store the session",
		`INSERT INTO sessions (space_id, agent_id, doc) VALUES ($1, $2, $3)
		ON CONFLICT (space_id, agent_id) DO UPDATE SET doc = excluded.doc`,
		spaceID, agentID, jsonOver(ctx, tx, &session, `sessions WHERE space_id = $1 AND agent_id = $2`, spaceID, agentID))
}

// ForgetSessions makes all the agents of a space start fresh sessions. Call it when the space's folder, which holds their session files, is gone.
func (tx *Tx) ForgetSessions(ctx context.Context, spaceID string) error {
	return tx.execute(ctx, "delete the sessions",
		`DELETE FROM sessions WHERE space_id = $1`, spaceID)
}

// ForgetAllSessions is ForgetSessions for every space.
func (tx *Tx) ForgetAllSessions(ctx context.Context) error {
	return tx.execute(ctx, "delete the sessions",
		`DELETE FROM sessions`)
}
