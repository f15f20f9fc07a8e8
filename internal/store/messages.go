package store

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"time"

	"github.com/dispatch/dispatch/internal/core/run"
)

// AddMessage appends a message to a locked space, which the caller then writes back.
func (tx *Tx) AddMessage(ctx context.Context, space *run.Space, m run.Message) error {
	space.Messages++
	space.UpdatedAt = time.Now().UTC()
	m.SpaceID, m.Seq, m.Time, m.Text = space.ID, space.Messages, space.UpdatedAt, run.Readable(m.Text)
	if m.Queued {
		tx.Notify(ControlTopic(m.ChainID))
	}
	if err := tx.indexMessage(ctx, m); err != nil {
		return err
	}
	return tx.exec(ctx, `INSERT INTO messages (id, space_id, seq, turn, chain_id, queued, listed, doc) VALUES ($1, $2, $3, $4, $5, $6, $7, $8)`,
		m.ID, m.SpaceID, m.Seq, m.Turn, m.ChainID, m.Queued, !m.Unlisted, jsonOf(&m))
}

// PutMessage writes back a message that has been taken, or handed to another chain.
func (tx *Tx) PutMessage(ctx context.Context, m run.Message) error {
	return tx.exec(ctx, `UPDATE messages SET turn = $2, chain_id = $3, queued = $4, listed = $5, doc = $6 WHERE id = $1`,
		m.ID, m.Turn, m.ChainID, m.Queued, !m.Unlisted, jsonOver(ctx, tx, &m, `messages WHERE id = $1`, m.ID))
}

// TakeMessage marks a chain's message as delivered. Any other id is ignored.
func (tx *Tx) TakeMessage(ctx context.Context, chainID, id string) error {
	m, err := tx.Message(ctx, run.Readable(id))
	if errors.Is(err, ErrNotFound) || (err == nil && m.ChainID != chainID) {
		return nil
	}
	if err != nil {
		return err
	}
	m.Queued = false
	return tx.PutMessage(ctx, m)
}

// Message reads one message.
func (r Reader) Message(ctx context.Context, id string) (run.Message, error) {
	return doc[run.Message](ctx, r, "message "+id, `SELECT doc FROM messages WHERE id = $1`, id)
}

// QueuedMessages lists what a chain's agent has yet to take, oldest first.
func (r Reader) QueuedMessages(ctx context.Context, chainID string) ([]run.Message, error) {
	return docs[run.Message](ctx, r, `SELECT doc FROM messages WHERE chain_id = $1 AND queued ORDER BY seq`, chainID)
}

// Conversation returns the last delivered messages of the turns after one and through another, in the order of the turns.
func (r Reader) Conversation(ctx context.Context, spaceID string, after, through int64, limit int) ([]run.Message, error) {
	// Reading stops once there is more than any window can hold.
	// The limit is hidden from PostgreSQL's planner, which with no statistics yet would sort the whole space.
	room := 400_000
	scan := func(rows *sql.Rows, m *run.Message) error {
		if room < 0 {
			return errEnough
		}
		err := rows.Scan(jsonOf(m))
		room -= min(len(m.Text), 100_000) + 40
		return err
	}
	messages, err := rows(ctx, r, scan, `SELECT doc FROM messages
		WHERE space_id = $1 AND turn > $2 AND turn <= $3 AND listed AND NOT queued ORDER BY turn DESC, seq DESC LIMIT (SELECT CAST($4 AS BIGINT))`, spaceID, after, through, limit)
	slices.Reverse(messages)
	return messages, err
}

// MessagesBefore returns the last delivered messages whose seq is below before, oldest first.
func (r Reader) MessagesBefore(ctx context.Context, spaceID string, before int64, limit int) ([]run.Message, error) {
	messages, err := docs[run.Message](ctx, r, `SELECT doc FROM messages
		WHERE space_id = $1 AND seq < $2 AND listed AND NOT queued ORDER BY seq DESC LIMIT $3`, spaceID, before, limit)
	slices.Reverse(messages)
	return messages, err
}
