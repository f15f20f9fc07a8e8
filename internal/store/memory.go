package store

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
)

// AddMemory stores a memory under a new id, with the current time, and makes it searchable.
// If its workspace has a memory with the same text, it returns that one instead, and added is false.
// Either way the workspace's memories stay locked until the transaction ends.
func (tx *Tx) AddMemory(ctx context.Context, memory team.Memory) (stored team.Memory, added bool, err error) {
	scope, err := tx.lockScope(ctx, memory.WorkspaceID)
	if err != nil {
		return team.Memory{}, false, err
	}
	digest := fmt.Sprintf("%x", sha256.Sum256([]byte(memory.Text)))
	existing, err := queryDoc[team.Memory](ctx, tx.Reader, "memory", `SELECT doc FROM memories WHERE workspace_id = $1 AND digest = $2`, scope.ID, digest)
	if err == nil {
		return existing, false, nil
	}
	if !errors.Is(err, ErrNotFound) {
		return team.Memory{}, false, err
	}

	memory.ID = uuid.NewString()
	memory.Time = time.Now().UTC()
	seq := scope.Last + 1
	err = tx.execute(ctx, "store the memory",
		`INSERT INTO memories (id, workspace_id, seq, digest, doc) VALUES ($1, $2, $3, $4, $5)`,
		memory.ID, scope.ID, seq, digest, jsonOf(&memory))
	if err != nil {
		return team.Memory{}, false, err
	}
	return memory, true, tx.index(ctx, scope, seq, memory.Text)
}

// PutMemory replaces a memory that AddMemory has returned. Its text must stay the same, since it is not indexed again.
func (tx *Tx) PutMemory(ctx context.Context, memory team.Memory) error {
	return tx.execute(ctx, "update the memory",
		`UPDATE memories SET doc = $2 WHERE id = $1`, memory.ID, jsonOver(ctx, tx, &memory, `memories WHERE id = $1`, memory.ID))
}

// Forget deletes a memory and its search entries, and returns it. idPrefix must have at least four characters, and match one memory.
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
	memory := found[0].Memory
	key := scope.key(found[0].seq)
	if err := tx.execute(ctx, "delete the memory", indexOf(tx.postgres).remove, key, indexedWords(memory.Text)); err != nil {
		return team.Memory{}, err
	}
	err = tx.execute(ctx, "delete the memory",
		`DELETE FROM search_vectors WHERE key = $1 AND model IN (SELECT model FROM search_progress WHERE scope_id = $2)`, key, scope.ID)
	if err != nil {
		return team.Memory{}, err
	}
	return memory, tx.execute(ctx, "delete the memory",
		`DELETE FROM memories WHERE id = $1`, memory.ID)
}

// Memories lists a workspace's memories, newest first.
func (r Reader) Memories(ctx context.Context, workspaceID string, limit int) ([]team.Memory, error) {
	return queryDocs[team.Memory](ctx, r, "list the memories",
		`SELECT doc FROM memories WHERE workspace_id = $1 ORDER BY seq DESC LIMIT $2`, workspaceID, max(limit, 0))
}

// MemoriesAt returns the memories with these numbers in a workspace's search Scope, keyed by number.
func (r Reader) MemoriesAt(ctx context.Context, workspaceID string, seqs []int64) (map[int64]team.Memory, error) {
	memories, err := r.numberedMemories(ctx, `seq IN `+seqList(seqs), workspaceID)
	if err != nil {
		return nil, err
	}
	found := map[int64]team.Memory{}
	for _, m := range memories {
		found[m.seq] = m.Memory
	}
	return found, nil
}

// numberedMemory is a memory with its number in the workspace's search Scope.
type numberedMemory struct {
	team.Memory
	seq int64
}

// numberedMemories reads the memories of one workspace that meet a condition. The first of args is the workspace's id.
func (r Reader) numberedMemories(ctx context.Context, condition string, args ...any) ([]numberedMemory, error) {
	return queryRows(ctx, r, "read memories", func(rows *sql.Rows, m *numberedMemory) error { return rows.Scan(&m.seq, jsonOf(&m.Memory)) },
		`SELECT seq, doc FROM memories WHERE workspace_id = $1 AND `+condition, args...)
}
