-- One schema serves SQLite and PostgreSQL. A doc column holds the whole record as JSON; the columns
-- beside it repeat the fields that queries need. Times are Unix milliseconds unless marked.

-- +goose Up
CREATE TABLE workspaces (
    id   TEXT PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    doc  TEXT NOT NULL
);

CREATE TABLE agents (
    id           TEXT PRIMARY KEY,
    workspace_id TEXT NOT NULL REFERENCES workspaces,
    name         TEXT NOT NULL,
    doc          TEXT NOT NULL,
    UNIQUE (workspace_id, name)
);

CREATE TABLE spaces (
    id           TEXT PRIMARY KEY,
    workspace_id TEXT NOT NULL REFERENCES workspaces,
    name         TEXT, -- NULL once deleted, which frees the name
    first_repo   TEXT NOT NULL,
    updated_at   BIGINT NOT NULL,
    doc          TEXT NOT NULL,
    UNIQUE (workspace_id, name)
);
CREATE INDEX spaces_by_repo ON spaces (first_repo, updated_at);
CREATE INDEX spaces_by_time ON spaces (updated_at);

CREATE TABLE messages (
    id       TEXT PRIMARY KEY,
    space_id TEXT NOT NULL REFERENCES spaces,
    seq      BIGINT NOT NULL,
    turn     BIGINT NOT NULL,
    chain_id TEXT NOT NULL,
    queued   BOOLEAN NOT NULL,
    listed   BOOLEAN NOT NULL,
    doc      TEXT NOT NULL,
    UNIQUE (space_id, seq)
);
CREATE INDEX messages_by_turn ON messages (space_id, turn, seq);
CREATE INDEX messages_queued ON messages (chain_id, seq) WHERE queued;

CREATE TABLE sessions (
    space_id TEXT NOT NULL REFERENCES spaces,
    agent_id TEXT NOT NULL, -- or a subagent's chain
    doc      TEXT NOT NULL,
    PRIMARY KEY (space_id, agent_id)
);

CREATE TABLE runs (
    id             TEXT PRIMARY KEY,
    space_id       TEXT NOT NULL REFERENCES spaces,
    workspace_id   TEXT NOT NULL,
    agent_id       TEXT NOT NULL,
    spawned_by     TEXT NOT NULL,
    root           TEXT NOT NULL,
    chain_id       TEXT NOT NULL,
    turn           BIGINT NOT NULL,
    attempt        INTEGER NOT NULL,
    open           BOOLEAN NOT NULL,
    status         TEXT NOT NULL,
    family         TEXT NOT NULL,
    created_at     BIGINT NOT NULL, -- microseconds
    placed         TEXT NOT NULL DEFAULT '',
    expired        BOOLEAN NOT NULL DEFAULT FALSE,
    last_seq       BIGINT NOT NULL DEFAULT 0,
    journal_offset BIGINT NOT NULL DEFAULT 0,
    doc            TEXT NOT NULL
);
CREATE INDEX runs_by_time ON runs (workspace_id, created_at);
CREATE INDEX runs_by_status ON runs (workspace_id, status, created_at);
CREATE INDEX runs_by_space_and_time ON runs (workspace_id, space_id, created_at);
CREATE INDEX runs_unexpired ON runs (created_at) WHERE NOT expired;
CREATE INDEX runs_placed ON runs (placed, spawned_by) WHERE open;
CREATE INDEX runs_by_root ON runs (root);
CREATE INDEX runs_by_parent ON runs (spawned_by, created_at);
CREATE INDEX runs_by_space ON runs (space_id, turn, attempt);
CREATE INDEX runs_by_agent ON runs (agent_id, created_at);
CREATE INDEX runs_by_chain ON runs (chain_id, attempt);
CREATE INDEX runs_open ON runs (space_id, turn) WHERE open;

CREATE TABLE prompts (
    run_id TEXT PRIMARY KEY REFERENCES runs,
    doc    TEXT NOT NULL
);

CREATE TABLE events (
    run_id TEXT NOT NULL,
    seq    BIGINT NOT NULL,
    reply  TEXT NOT NULL, -- of a delta that can still be voided
    doc    TEXT NOT NULL,
    PRIMARY KEY (run_id, seq)
);

CREATE TABLE model_calls (
    run_id          TEXT NOT NULL REFERENCES runs,
    id              TEXT NOT NULL,
    updated_at      BIGINT NOT NULL, -- nanoseconds, to tell which call was the last
    workspace_id    TEXT NOT NULL,
    agent_id        TEXT NOT NULL,
    agent_name      TEXT NOT NULL,
    space_name      TEXT NOT NULL,
    pipeline_run_id TEXT NOT NULL,
    pot             TEXT NOT NULL,
    model           TEXT NOT NULL,
    day             TEXT NOT NULL, -- on which it began, in UTC
    input           BIGINT NOT NULL,
    output          BIGINT NOT NULL,
    cost            BIGINT NOT NULL,
    doc             TEXT NOT NULL,
    PRIMARY KEY (run_id, id)
);
CREATE INDEX model_calls_by_day ON model_calls (workspace_id, day);
CREATE INDEX model_calls_by_agent ON model_calls (agent_id, day, cost);
CREATE INDEX model_calls_by_pipeline ON model_calls (pipeline_run_id, workspace_id);
CREATE INDEX model_calls_by_pot ON model_calls (pot, cost);

CREATE TABLE rate_limits (
    credential_id TEXT PRIMARY KEY,
    until         BIGINT NOT NULL
);

CREATE TABLE caller_keys (
    chain_id TEXT PRIMARY KEY, -- or a goal, a ticket or a follow-up
    sealed   TEXT NOT NULL
);

CREATE TABLE members (
    id         TEXT PRIMARY KEY,
    name       TEXT NOT NULL UNIQUE,
    token_hash TEXT NOT NULL UNIQUE,
    doc        TEXT NOT NULL
);

CREATE TABLE credentials (
    name         TEXT PRIMARY KEY,
    sealed       TEXT NOT NULL,
    leased_until BIGINT NOT NULL DEFAULT 0
);

CREATE TABLE forge_tokens (
    run_id TEXT NOT NULL,
    sealed TEXT PRIMARY KEY
);

CREATE TABLE outbox (
    id         TEXT PRIMARY KEY,
    created_at BIGINT NOT NULL, -- nanoseconds, to keep the order within a transaction
    doc        TEXT NOT NULL
);

CREATE TABLE feed_heads (
    workspace_id TEXT PRIMARY KEY,
    seq          BIGINT NOT NULL
);

CREATE TABLE feed (
    workspace_id TEXT NOT NULL,
    seq          BIGINT NOT NULL,
    created_at   BIGINT NOT NULL,
    doc          TEXT NOT NULL,
    PRIMARY KEY (workspace_id, seq)
);
CREATE INDEX feed_by_time ON feed (created_at);

CREATE TABLE incidents (
    id           TEXT PRIMARY KEY,
    workspace_id TEXT NOT NULL,
    created_at   BIGINT NOT NULL,
    doc          TEXT NOT NULL
);
CREATE INDEX incidents_by_time ON incidents (workspace_id, created_at);

CREATE TABLE approvals (
    id         TEXT PRIMARY KEY,
    run_id     TEXT NOT NULL REFERENCES runs,
    pending    BOOLEAN NOT NULL,
    created_at BIGINT NOT NULL,
    doc        TEXT NOT NULL
);
CREATE INDEX approvals_pending ON approvals (run_id) WHERE pending;

CREATE TABLE approvers (
    id       TEXT PRIMARY KEY,
    chain_id TEXT NOT NULL,
    until    BIGINT NOT NULL
);

CREATE TABLE sign_ins (
    id    TEXT PRIMARY KEY,
    until BIGINT NOT NULL
);

CREATE TABLE rules (
    owner_id TEXT NOT NULL, -- a workspace, an agent or a space
    target   TEXT NOT NULL,
    doc      TEXT NOT NULL,
    PRIMARY KEY (owner_id, target)
);

-- The next five tables have one shape. Their created_at is in nanoseconds.
CREATE TABLE goals (id TEXT PRIMARY KEY, workspace_id TEXT NOT NULL, group_id TEXT NOT NULL, active BOOLEAN NOT NULL, created_at BIGINT NOT NULL, doc TEXT NOT NULL);
CREATE INDEX goals_by_time ON goals (workspace_id, created_at);
CREATE INDEX goals_by_group ON goals (group_id, created_at);
CREATE INDEX goals_active ON goals (id) WHERE active;
CREATE TABLE tickets (id TEXT PRIMARY KEY, workspace_id TEXT NOT NULL, group_id TEXT NOT NULL, active BOOLEAN NOT NULL, created_at BIGINT NOT NULL, doc TEXT NOT NULL);
CREATE INDEX tickets_by_time ON tickets (workspace_id, created_at);
CREATE INDEX tickets_by_group ON tickets (group_id, created_at);
CREATE TABLE orchestrations (id TEXT PRIMARY KEY, workspace_id TEXT NOT NULL, group_id TEXT NOT NULL, active BOOLEAN NOT NULL, created_at BIGINT NOT NULL, doc TEXT NOT NULL);
CREATE INDEX orchestrations_by_time ON orchestrations (workspace_id, created_at);
CREATE INDEX orchestrations_active ON orchestrations (id) WHERE active;
CREATE TABLE follow_ups (id TEXT PRIMARY KEY, workspace_id TEXT NOT NULL, group_id TEXT NOT NULL, active BOOLEAN NOT NULL, created_at BIGINT NOT NULL, doc TEXT NOT NULL);
CREATE INDEX follow_ups_by_time ON follow_ups (workspace_id, created_at);
CREATE INDEX follow_ups_by_group ON follow_ups (group_id, created_at);
CREATE TABLE triggers (id TEXT PRIMARY KEY, workspace_id TEXT NOT NULL, group_id TEXT NOT NULL, active BOOLEAN NOT NULL, created_at BIGINT NOT NULL, doc TEXT NOT NULL);
CREATE INDEX triggers_by_time ON triggers (workspace_id, created_at);

CREATE TABLE dependencies (
    on_id     TEXT NOT NULL,
    ticket_id TEXT NOT NULL,
    PRIMARY KEY (on_id, ticket_id)
);

CREATE TABLE hosts (
    name TEXT PRIMARY KEY,
    doc  TEXT NOT NULL
);

CREATE TABLE parcels (
    id       TEXT PRIMARY KEY,
    space_id TEXT NOT NULL,
    seq      BIGINT NOT NULL,
    passing  BOOLEAN NOT NULL,
    doc      TEXT NOT NULL,
    UNIQUE (space_id, seq)
);

CREATE TABLE memories (
    id           TEXT PRIMARY KEY,
    workspace_id TEXT NOT NULL REFERENCES workspaces,
    seq          BIGINT NOT NULL,
    digest       TEXT NOT NULL,
    doc          TEXT NOT NULL,
    UNIQUE (workspace_id, seq),
    UNIQUE (workspace_id, digest)
);

-- The next migration, which each database has its own form of, adds the scopes and the words.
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
