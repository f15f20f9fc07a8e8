-- Traces: which of the spans of each traced run have been sent. A run's row is deleted with its last span.

-- +goose Up
CREATE TABLE trace_exports (
    run_id     TEXT PRIMARY KEY REFERENCES runs,
    batches    BIGINT NOT NULL DEFAULT 0, -- how many have been sent
    host       TEXT NOT NULL DEFAULT '',  -- who last claimed a batch
    claimed_at BIGINT NOT NULL DEFAULT 0, -- microseconds
    doc        TEXT NOT NULL DEFAULT '{}'
);
ALTER TABLE model_calls ADD COLUMN traced BOOLEAN NOT NULL DEFAULT FALSE;
