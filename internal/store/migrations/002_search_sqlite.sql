-- +goose Up
-- A scope is a space's messages or a workspace's memories. An entry's key is number * 2^32 + seq.
CREATE TABLE search_scopes (
    number   INTEGER PRIMARY KEY,
    id       TEXT NOT NULL UNIQUE,
    last_seq BIGINT NOT NULL DEFAULT 0
);

-- The rowid is the entry's key. Words arrive already split, so the tokenizer only has to stem them.
CREATE VIRTUAL TABLE search_words USING fts5(words, tokenize = 'porter ascii', detail = none, content = '', contentless_delete = 1);
