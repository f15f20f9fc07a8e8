-- +goose Up
-- A scope is a space's messages or a workspace's memories. An entry's key is number * 2^32 + seq.
CREATE TABLE search_scopes (
    number   INTEGER GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    id       TEXT NOT NULL UNIQUE,
    last_seq BIGINT NOT NULL DEFAULT 0
);

-- A B-tree yields a word's newest matches and stops. A GIN index has no order, so it would read them all.
CREATE TABLE search_words (
    stem TEXT COLLATE "C" NOT NULL,
    key  BIGINT NOT NULL,
    PRIMARY KEY (stem, key)
);
