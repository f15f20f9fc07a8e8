-- The answers to requests that came with an Idempotency-Key.

-- +goose Up
CREATE TABLE idempotency_keys (
    user_id     TEXT NOT NULL,
    key         TEXT NOT NULL,
    fingerprint TEXT NOT NULL, -- a hash of the request
    sealed      TEXT NOT NULL, -- the answer, encrypted, since it may hold a new token
    expires_at  BIGINT NOT NULL,
    PRIMARY KEY (user_id, key)
);
CREATE INDEX idempotency_keys_by_expiry ON idempotency_keys (expires_at);
