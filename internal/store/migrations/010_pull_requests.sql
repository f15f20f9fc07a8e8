-- The pull requests that workflows look after, and the repos that are watched for work.

-- +goose Up
CREATE TABLE pull_requests (id TEXT PRIMARY KEY, workspace_id TEXT NOT NULL, group_id TEXT NOT NULL, active BOOLEAN NOT NULL, created_at BIGINT NOT NULL, doc TEXT NOT NULL);
CREATE INDEX pull_requests_by_time ON pull_requests (workspace_id, created_at);
CREATE INDEX pull_requests_by_group ON pull_requests (group_id, created_at);
CREATE INDEX pull_requests_active ON pull_requests (id) WHERE active;

CREATE TABLE watches (id TEXT PRIMARY KEY, workspace_id TEXT NOT NULL, group_id TEXT NOT NULL, active BOOLEAN NOT NULL, created_at BIGINT NOT NULL, doc TEXT NOT NULL);

-- The labels, assignments and mentions that a watch has dealt with.
CREATE TABLE watch_events (
    watch_id TEXT NOT NULL,
    event    TEXT NOT NULL,
    PRIMARY KEY (watch_id, event)
);

CREATE INDEX approvals_of_run ON approvals (run_id);
