package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"
)

// IdempotencyRecord holds the response to a request that came with an Idempotency-Key, so that a repeat of the request gets the same one.
type IdempotencyRecord struct {
	UserID, Key string
	// Fingerprint is a hash of the request, and Sealed the encrypted answer.
	Fingerprint, Sealed string
}

// ErrKeyTaken means that another request with the same idempotency key has committed first.
var ErrKeyTaken = errors.New("the idempotency key has been used")

// IdempotencyRecord reads the record of a user's key, unless that has expired.
func (r Reader) IdempotencyRecord(ctx context.Context, userID, key string) (IdempotencyRecord, error) {
	record := IdempotencyRecord{UserID: userID, Key: key}
	err := r.db.QueryRowContext(ctx, `SELECT fingerprint, sealed FROM idempotency_keys WHERE user_id = $1 AND key = $2 AND expires_at > $3`,
		userID, key, time.Now().UnixMilli()).Scan(&record.Fingerprint, &record.Sealed)
	if errors.Is(err, sql.ErrNoRows) {
		return record, fmt.Errorf("idempotency key %q: %w", key, ErrNotFound)
	}
	if err != nil {
		return record, fmt.Errorf("read the idempotency key: %w", err)
	}
	return record, nil
}

// AddIdempotencyRecord stores a record for the given lifetime, and deletes a few that have expired. It returns ErrKeyTaken
// if the key has a current record. If another transaction is adding the same key, it first waits for that to commit.
func (tx *Tx) AddIdempotencyRecord(ctx context.Context, record IdempotencyRecord, lifetime time.Duration) error {
	now := time.Now()
	added, err := tx.executeAffected(ctx, "record the idempotency key",
		`INSERT INTO idempotency_keys (user_id, key, fingerprint, sealed, expires_at) VALUES ($1, $2, $3, $4, $5)
		ON CONFLICT (user_id, key) DO UPDATE SET fingerprint = excluded.fingerprint, sealed = excluded.sealed, expires_at = excluded.expires_at
		WHERE idempotency_keys.expires_at <= $6`,
		record.UserID, record.Key, record.Fingerprint, record.Sealed, now.Add(lifetime).UnixMilli(), now.UnixMilli())
	if err != nil {
		return err
	}
	if !added {
		return ErrKeyTaken
	}
	expired := `SELECT user_id, key FROM idempotency_keys WHERE expires_at <= $1 LIMIT 10`
	if tx.postgres {
		expired += ` FOR UPDATE SKIP LOCKED` // so that no request waits for another's clean-up
	}
	return tx.execute(ctx, "delete expired idempotency keys",
		`DELETE FROM idempotency_keys WHERE (user_id, key) IN (`+expired+`)`, now.UnixMilli())
}
