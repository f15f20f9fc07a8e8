-- Attempt sets: one task, run in several spaces. The columns are those of the automation tables, whose queries it shares.

-- +goose Up
CREATE TABLE attempt_sets (id TEXT PRIMARY KEY, workspace_id TEXT NOT NULL, group_id TEXT NOT NULL, active BOOLEAN NOT NULL, created_at BIGINT NOT NULL, doc TEXT NOT NULL);
CREATE INDEX attempt_sets_by_time ON attempt_sets (workspace_id, created_at);
