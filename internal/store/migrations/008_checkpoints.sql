-- What lets a run be rewound and replayed. run_id may also be the id of a recording from another installation, whose space_id is empty.

-- +goose Up
CREATE TABLE checkpoints (
    run_id     TEXT NOT NULL,
    seq        BIGINT NOT NULL,
    space_id   TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    size       BIGINT NOT NULL,
    doc        TEXT NOT NULL,
    content    BYTEA NOT NULL,
    PRIMARY KEY (run_id, seq)
);
CREATE INDEX checkpoints_by_space ON checkpoints (space_id, created_at);

CREATE TABLE recordings (
    run_id     TEXT NOT NULL,
    seq        BIGINT NOT NULL,
    space_id   TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    size       BIGINT NOT NULL,
    doc        TEXT NOT NULL,
    content    BYTEA NOT NULL,
    PRIMARY KEY (run_id, seq)
);
CREATE INDEX recordings_by_space ON recordings (space_id, created_at);

CREATE TABLE forks (
    origin_id TEXT NOT NULL,
    run_id    TEXT NOT NULL,
    PRIMARY KEY (origin_id, run_id)
);
