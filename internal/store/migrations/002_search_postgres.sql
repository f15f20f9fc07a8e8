-- +goose Up
CREATE TABLE memories (
    id           TEXT PRIMARY KEY,
    workspace_id TEXT NOT NULL REFERENCES workspaces,
    seq          BIGINT NOT NULL,
    digest       TEXT NOT NULL,
    doc          TEXT NOT NULL,
    UNIQUE (workspace_id, seq),
    UNIQUE (workspace_id, digest)
);

-- A scope is a space's messages or a workspace's memories. An entry's key is number * 2^32 + seq.
CREATE TABLE search_scopes (
    number   INTEGER GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    id       TEXT NOT NULL UNIQUE,
    last_seq BIGINT NOT NULL DEFAULT 0
);

CREATE TABLE search_vectors (
    key    BIGINT NOT NULL,
    model  TEXT NOT NULL,
    vector TEXT NOT NULL,
    PRIMARY KEY (model, key)
);

-- How far each model has got with embedding each scope.
CREATE TABLE search_progress (
    scope_id TEXT NOT NULL,
    model    TEXT NOT NULL,
    seq      BIGINT NOT NULL,
    PRIMARY KEY (scope_id, model)
);

-- A B-tree yields a word's newest matches and stops. A GIN index has no order, so it would read them all.
CREATE TABLE search_words (
    stem TEXT COLLATE "C" NOT NULL,
    key  BIGINT NOT NULL,
    PRIMARY KEY (stem, key)
);
