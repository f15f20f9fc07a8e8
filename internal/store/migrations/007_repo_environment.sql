-- What the owner has accepted of each repo's settings, and the files that go with messages.

-- +goose Up
CREATE TABLE trust (
    workspace_id TEXT NOT NULL,
    location     TEXT NOT NULL,
    doc          TEXT NOT NULL,
    PRIMARY KEY (workspace_id, location)
);

-- shown is the smaller copy of an image that a model gets. It is empty if the model gets the content itself, or nothing.
CREATE TABLE attachments (
    id           TEXT PRIMARY KEY,
    workspace_id TEXT NOT NULL,
    created_at   BIGINT NOT NULL,
    doc          TEXT NOT NULL,
    shown        BYTEA NOT NULL,
    content      BYTEA NOT NULL
);

CREATE TABLE attachment_uses (
    space_id      TEXT NOT NULL,
    attachment_id TEXT NOT NULL,
    PRIMARY KEY (space_id, attachment_id)
);
CREATE INDEX attachment_uses_by_attachment ON attachment_uses (attachment_id);
