package store

import (
	"context"
	"database/sql"
)

// Vector is the encoded embedding of a scope's entry.
type Vector struct {
	Seq     int64
	Encoded string
}

// Vectors returns up to limit of an embedding model's vectors for the entries numbered below before, newest first.
func (r Reader) Vectors(ctx context.Context, scope Scope, model string, before int64, limit int) ([]Vector, error) {
	scan := func(rows *sql.Rows, vector *Vector) error {
		var key int64
		err := rows.Scan(&key, &vector.Encoded)
		vector.Seq = key & maxSeq
		return err
	}
	// The subquery hides the limit from PostgreSQL's planner, for the reason given in postgresIndex.
	return queryRows(ctx, r, "read the search vectors", scan,
		`SELECT key, vector FROM search_vectors WHERE model = $1 AND key > $2 AND key < $3 ORDER BY key DESC LIMIT (SELECT CAST($4 AS BIGINT))`,
		model, scope.key(0), scope.key(before), limit)
}

// Backlog is a scope whose entries after the one numbered Done have not been embedded yet.
type Backlog struct {
	Scope
	Done int64
}

// Backlogs lists the scopes that have entries which a model has not embedded. Deleted spaces are left out.
func (r Reader) Backlogs(ctx context.Context, model string) ([]Backlog, error) {
	scan := func(rows *sql.Rows, b *Backlog) error { return rows.Scan(&b.ID, &b.number, &b.Last, &b.Done) }
	return queryRows(ctx, r, "list what is left to embed", scan,
		`SELECT s.id, s.number, s.last_seq, COALESCE(p.seq, 0) FROM search_scopes s
		LEFT JOIN search_progress p ON p.scope_id = s.id AND p.model = $1
		WHERE s.last_seq > COALESCE(p.seq, 0) AND NOT EXISTS (SELECT 1 FROM spaces WHERE id = s.id AND name IS NULL)
		ORDER BY s.number DESC`, model)
}

// Entry is the text of a message or a memory.
type Entry struct {
	Seq      int64  `json:"-"`
	Text     string `json:"text"`
	Unlisted bool   `json:"unlisted"`
}

// Entries returns a scope's entries that are numbered above after, up to and including through.
func (r Reader) Entries(ctx context.Context, scope Scope, after, through int64) ([]Entry, error) {
	scan := func(rows *sql.Rows, entry *Entry) error { return rows.Scan(&entry.Seq, jsonOf(entry)) }
	return queryRows(ctx, r, "read the texts to embed", scan,
		`SELECT seq, doc FROM messages WHERE space_id = $1 AND seq > $2 AND seq <= $3
		UNION ALL SELECT seq, doc FROM memories WHERE workspace_id = $1 AND seq > $2 AND seq <= $3`, scope.ID, after, through)
}

// PutVectors stores a model's vectors, and records that it has embedded the scope's entries up to and including through.
// Several hosts may embed the same entries at once: the first vector is kept, and the progress never moves back.
func (tx *Tx) PutVectors(ctx context.Context, scope Scope, model string, through int64, vectors []Vector) error {
	err := tx.execute(ctx, "store the search vectors",
		`INSERT INTO search_progress (scope_id, model, seq) VALUES ($1, $2, $3)
		ON CONFLICT (scope_id, model) DO UPDATE SET seq = excluded.seq WHERE search_progress.seq < excluded.seq`, scope.ID, model, through)
	if err != nil {
		return err
	}
	for _, v := range vectors {
		err := tx.execute(ctx, "store the search vectors",
			`INSERT INTO search_vectors (key, model, vector) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING`,
			scope.key(v.Seq), model, v.Encoded)
		if err != nil {
			return err
		}
	}
	return nil
}
