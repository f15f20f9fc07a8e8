package store

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"time"

	"github.com/dispatch/dispatch/internal/core/run"
)

// AddMessage appends a message to the conversation of a locked space. It updates the space's counters, so the caller must store the space.
func (tx *Tx) AddMessage(ctx context.Context, space *run.Space, message run.Message) error {
	space.Messages++
	space.UpdatedAt = time.Now().UTC()
	message.SpaceID = space.ID
	message.Seq = space.Messages
	message.Time = space.UpdatedAt
	message.Text = run.Readable(message.Text)
	if message.Queued {
		tx.Notify(ControlTopic(message.ChainID))
	}
	if err := tx.indexMessage(ctx, message); err != nil {
		return err
	}
	return tx.execute(ctx, "store the message",
		`INSERT INTO messages (id, space_id, seq, turn, chain_id, queued, listed, doc) VALUES ($1, $2, $3, $4, $5, $6, $7, $8)`,
		message.ID, message.SpaceID, message.Seq, message.Turn, message.ChainID, message.Queued, !message.Unlisted, jsonOf(&message))
}

// PutMessage replaces a message, for example once it has been delivered or has passed to another chain.
func (tx *Tx) PutMessage(ctx context.Context, message run.Message) error {
	return tx.execute(ctx, "update the message",
		`UPDATE messages SET turn = $2, chain_id = $3, queued = $4, listed = $5, doc = $6 WHERE id = $1`,
		message.ID, message.Turn, message.ChainID, message.Queued, !message.Unlisted, jsonOver(ctx, tx, &message, `messages WHERE id = $1`, message.ID))
}

// TakeMessage marks a message as delivered to a chain's agent. The id comes from the agent, so one that is unknown
// or belongs to another chain is ignored.
func (tx *Tx) TakeMessage(ctx context.Context, chainID, id string) error {
	message, err := tx.Message(ctx, run.Readable(id))
	if errors.Is(err, ErrNotFound) {
		return nil
	}
	if err != nil {
		return err
	}
	if message.ChainID != chainID {
		return nil
	}
	message.Queued = false
	return tx.PutMessage(ctx, message)
}

// Message reads one message.
func (r Reader) Message(ctx context.Context, id string) (run.Message, error) {
	return queryDoc[run.Message](ctx, r, "message "+id, `SELECT doc FROM messages WHERE id = $1`, id)
}

// QueuedMessages lists the messages that a chain's agent has not been given yet, oldest first.
func (r Reader) QueuedMessages(ctx context.Context, chainID string) ([]run.Message, error) {
	return queryDocs[run.Message](ctx, r, "list the queued messages",
		`SELECT doc FROM messages WHERE chain_id = $1 AND queued ORDER BY seq`, chainID)
}

// Conversation stops reading once it has more text than any prompt can hold.
const (
	maxConversationBytes = 400_000
	// A very long message counts as maxCountedBytes, and each message counts messageOverheadBytes more than its text.
	maxCountedBytes      = 100_000
	messageOverheadBytes = 40
)

// Conversation returns up to limit of the latest delivered messages in a range of turns, in the order of the turns.
// The range excludes the turn after, and includes the turn through.
func (r Reader) Conversation(ctx context.Context, spaceID string, after, through int64, limit int) ([]run.Message, error) {
	bytesLeft := maxConversationBytes
	scan := func(rows *sql.Rows, message *run.Message) error {
		if bytesLeft < 0 {
			return errStopScan
		}
		err := rows.Scan(jsonOf(message))
		bytesLeft -= min(len(message.Text), maxCountedBytes) + messageOverheadBytes
		return err
	}
	// The subquery hides the limit from PostgreSQL's planner. Before it has statistics, it would otherwise sort all the space's messages.
	messages, err := queryRows(ctx, r, "read the conversation", scan, `SELECT doc FROM messages
		WHERE space_id = $1 AND turn > $2 AND turn <= $3 AND listed AND NOT queued ORDER BY turn DESC, seq DESC LIMIT (SELECT CAST($4 AS BIGINT))`,
		spaceID, after, through, limit)
	slices.Reverse(messages)
	return messages, err
}

// MessagesBefore returns up to limit of the latest delivered messages that are numbered below before, oldest first.
func (r Reader) MessagesBefore(ctx context.Context, spaceID string, before int64, limit int) ([]run.Message, error) {
	messages, err := queryDocs[run.Message](ctx, r, "list the messages",
		`SELECT doc FROM messages
		WHERE space_id = $1 AND seq < $2 AND listed AND NOT queued ORDER BY seq DESC LIMIT $3`, spaceID, before, limit)
	slices.Reverse(messages)
	return messages, err
}
