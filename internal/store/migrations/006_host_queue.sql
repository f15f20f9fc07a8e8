-- The runs that wait only for a host. It is a table of its own, so that it can be read and changed
-- under the lock on the hosts alone, without locking the runs of other spaces.

-- +goose Up
CREATE TABLE host_queue (
    run_id      TEXT PRIMARY KEY,
    workflow_id TEXT NOT NULL,
    woken       BOOLEAN NOT NULL
);
