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
    number   INTEGER PRIMARY KEY,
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

-- The rowid is the entry's key. Words arrive already split, so the tokenizer only has to stem them.
CREATE VIRTUAL TABLE search_words USING fts5(words, tokenize = 'porter ascii', detail = none, content = '', contentless_delete = 1);
