package store

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
)

// Remember stores a fact, and gives it an id and a time. If the workspace already has that text, it returns that memory.
func (tx *Tx) Remember(ctx context.Context, m team.Memory) (team.Memory, error) {
	m.Text = strings.TrimSpace(strings.ReplaceAll(strings.TrimPrefix(run.Readable(m.Text), "\uFEFF"), "\r\n", "\n"))
	switch {
	case m.Text == "":
		return team.Memory{}, run.Invalidf("the memory is empty: give the fact to remember")
	case len(m.Text) > team.MaxMemoryBytes:
		return team.Memory{}, run.Invalidf("the memory has %d bytes, and the limit is %d: shorten it, or store it as several facts", len(m.Text), team.MaxMemoryBytes)
	}
	scope, err := tx.lockScope(ctx, m.WorkspaceID)
	if err != nil {
		return team.Memory{}, err
	}
	digest := fmt.Sprintf("%x", sha256.Sum256([]byte(m.Text)))
	known, err := doc[team.Memory](ctx, tx.Reader, "memory", `SELECT doc FROM memories WHERE workspace_id = $1 AND digest = $2`, scope.ID, digest)
	if err == nil && known.SpaceID != "" && known.SpaceID != m.SpaceID {
		return tx.rememberAgain(ctx, known, m)
	}
	if !errors.Is(err, ErrNotFound) {
		return known, err
	}
	m.ID, m.Time = uuid.NewString(), time.Now().UTC()
	err = tx.exec(ctx, `INSERT INTO memories (id, workspace_id, seq, digest, doc) VALUES ($1, $2, $3, $4, $5)`,
		m.ID, scope.ID, scope.Last+1, digest, jsonOf(&m))
	if err != nil {
		return team.Memory{}, err
	}
	return m, tx.index(ctx, scope, scope.Last+1, m.Text)
}

// rememberAgain handles a fact that is known from a private space, and is now told elsewhere. A text is stored once, so unless
// the new teller sees the known one already, the fact becomes the whole workspace's: two parties know it independently.
func (tx *Tx) rememberAgain(ctx context.Context, known, told team.Memory) (team.Memory, error) {
	if told.SpaceID != "" {
		view, err := tx.ViewFrom(ctx, told.SpaceID)
		if err != nil {
			return team.Memory{}, err
		}
		if seen, err := view.Sees(ctx, MemorySubject(known)); err != nil || seen {
			return known, err
		}
	}
	known.SpaceID, known.Author = "", told.Author
	return known, tx.exec(ctx, `UPDATE memories SET doc = $2 WHERE id = $1`, known.ID, jsonOver(ctx, tx, &known, `memories WHERE id = $1`, known.ID))
}

// Forget deletes the one memory of a workspace whose id starts with idPrefix, of four characters or more, and returns it.
func (tx *Tx) Forget(ctx context.Context, workspaceID, idPrefix string) (team.Memory, error) {
	scope, err := tx.scope(ctx, selectScope+tx.forUpdate(), workspaceID)
	if err != nil {
		return team.Memory{}, err
	}
	found, err := tx.numberedMemories(ctx, `length($2) >= 4 AND substr(id, 1, length($2)) = $2 LIMIT 2`, scope.ID, folded(idPrefix))
	switch {
	case err != nil:
		return team.Memory{}, err
	case len(found) == 0:
		return team.Memory{}, fmt.Errorf("memory %q: %w", idPrefix, ErrNotFound)
	case len(found) > 1:
		return team.Memory{}, run.Invalidf("%q matches more than one memory: give more of the id", idPrefix)
	}
	m, key := found[0].Memory, scope.key(found[0].seq)
	if err := tx.exec(ctx, indexOf(tx.postgres).remove, key, indexedWords(m.Text)); err != nil {
		return team.Memory{}, err
	}
	err = tx.exec(ctx, `DELETE FROM search_vectors WHERE key = $1 AND model IN (SELECT model FROM search_progress WHERE scope_id = $2)`, key, scope.ID)
	if err != nil {
		return team.Memory{}, err
	}
	return m, tx.exec(ctx, `DELETE FROM memories WHERE id = $1`, m.ID)
}

// Memories lists a workspace's memories, newest first.
func (r Reader) Memories(ctx context.Context, workspaceID string, limit int) ([]team.Memory, error) {
	return docs[team.Memory](ctx, r, `SELECT doc FROM memories WHERE workspace_id = $1 ORDER BY seq DESC LIMIT $2`, workspaceID, max(limit, 0))
}

// MemoriesAt returns the memories that have these seqs in a workspace's Scope.
func (r Reader) MemoriesAt(ctx context.Context, workspaceID string, seqs []int64) (map[int64]team.Memory, error) {
	memories, err := r.numberedMemories(ctx, `seq IN `+seqList(seqs), workspaceID)
	found := map[int64]team.Memory{}
	for _, m := range memories {
		found[m.seq] = m.Memory
	}
	return found, err
}

type numberedMemory struct {
	team.Memory
	seq int64
}

// numberedMemories selects among the memories of the workspace that is the first of args.
func (r Reader) numberedMemories(ctx context.Context, condition string, args ...any) ([]numberedMemory, error) {
	return rows(ctx, r, func(rows *sql.Rows, m *numberedMemory) error { return rows.Scan(&m.seq, jsonOf(&m.Memory)) },
		`SELECT seq, doc FROM memories WHERE workspace_id = $1 AND `+condition, args...)
}
