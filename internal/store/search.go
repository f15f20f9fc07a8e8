package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
)

// Indexed wakes when a message or a memory has become searchable.
const Indexed Topic = "indexed"

// maxIndexedWords bounds the distinct words by which one message is found.
const maxIndexedWords = 20_000

// textIndex is all of search that differs between the databases.
type textIndex struct {
	// add and remove take a key and its words, with spaces between them.
	add, remove string
	// match takes a word, the bounds of the keys and a limit.
	match string
}

var (
	sqliteIndex = textIndex{
		add:    `INSERT INTO search_words (rowid, words) VALUES ($1, $2)`,
		remove: `DELETE FROM search_words WHERE rowid = $1 AND $2 IS NOT NULL`,
		match: `SELECT rowid FROM search_words
			WHERE search_words MATCH '"' || $1 || '"' AND rowid >= $2 AND rowid < $3 ORDER BY rowid DESC LIMIT $4`,
	}
	postgresIndex = textIndex{
		add:    `INSERT INTO search_words (stem, key) SELECT DISTINCT stem, $1::bigint FROM ` + postgresStems,
		remove: `DELETE FROM search_words WHERE key = $1 AND stem = ANY (ARRAY(SELECT stem FROM ` + postgresStems + `))`,
		// A limit that the planner cannot see makes it walk the index in order. Otherwise, whenever its statistics
		// promise few matches, it fetches them all and sorts.
		match: `SELECT key FROM search_words
			WHERE stem = (ts_lexize('english_stem', $1))[1] AND key >= $2 AND key < $3 ORDER BY key DESC LIMIT (SELECT $4::bigint)`,
	}
)

const postgresStems = `unnest(string_to_array($2, ' ')) AS word, unnest(ts_lexize('english_stem', word)) AS stem`

func indexOf(postgres bool) textIndex {
	if postgres {
		return postgresIndex
	}
	return sqliteIndex
}

// Scope is what one search covers: a space's messages or a workspace's memories. Its entries count from 1 to Last.
type Scope struct {
	// ID is the space's or the workspace's.
	ID     string
	Last   int64
	number int64
}

const maxSeq = 1<<32 - 1

// key gives each scope a range of its own in the shared indexes, which no seq can leave.
func (s Scope) key(seq int64) int64 { return s.number<<32 | min(max(seq, 0), maxSeq) }

const selectScope = `SELECT number, last_seq FROM search_scopes WHERE id = $1`

// Scope returns the scope of a space or a workspace. It is empty if nothing was ever stored there.
func (r Reader) Scope(ctx context.Context, id string) (Scope, error) {
	return r.scope(ctx, selectScope, id)
}

func (r Reader) scope(ctx context.Context, query, id string) (Scope, error) {
	s := Scope{ID: run.Readable(id)}
	err := r.db.QueryRowContext(ctx, query, s.ID).Scan(&s.number, &s.Last)
	if errors.Is(err, sql.ErrNoRows) {
		err = nil
	}
	return s, err
}

// lockScope creates the scope if need be. The lock makes its entries commit in the order of their seqs.
func (tx *Tx) lockScope(ctx context.Context, id string) (Scope, error) {
	s, err := tx.scope(ctx, selectScope+tx.forUpdate(), id)
	if err != nil || s.number != 0 {
		return s, err
	}
	if err := tx.exec(ctx, `INSERT INTO search_scopes (id) VALUES ($1) ON CONFLICT DO NOTHING`, s.ID); err != nil {
		return s, err
	}
	return tx.scope(ctx, selectScope+tx.forUpdate(), id)
}

func (tx *Tx) indexMessage(ctx context.Context, m run.Message) error {
	if m.Unlisted {
		return nil
	}
	scope, err := tx.lockScope(ctx, m.SpaceID)
	if err != nil {
		return err
	}
	return tx.index(ctx, scope, m.Seq, m.Text)
}

func (tx *Tx) index(ctx context.Context, scope Scope, seq int64, text string) error {
	tx.Notify(Indexed)
	if err := tx.exec(ctx, `UPDATE search_scopes SET last_seq = $2 WHERE number = $1`, scope.number, seq); err != nil {
		return err
	}
	return tx.exec(ctx, indexOf(tx.postgres).add, scope.key(seq), indexedWords(text))
}

func indexedWords(text string) string { return strings.Join(SearchWords(text, maxIndexedWords), " ") }

// Matches returns the newest seqs, from one and below another, of the entries that hold any form of a word from
// SearchWords. Its cost follows what it returns, not the size of the scope.
func (s *Store) Matches(ctx context.Context, scope Scope, word string, from, before int64, limit int) ([]int64, error) {
	return rows(ctx, s.Reader, func(rows *sql.Rows, seq *int64) error {
		err := rows.Scan(seq)
		*seq &= maxSeq
		return err
	}, indexOf(s.Shared()).match, word, scope.key(from), scope.key(before), limit)
}

// MessagesAt returns those of a space's messages with these seqs that are listed and delivered.
func (r Reader) MessagesAt(ctx context.Context, spaceID string, seqs []int64) (map[int64]run.Message, error) {
	messages, err := docs[run.Message](ctx, r, `SELECT doc FROM messages WHERE space_id = $1 AND NOT queued AND seq IN `+seqList(seqs), spaceID)
	found := map[int64]run.Message{}
	for _, m := range messages {
		if !m.Unlisted {
			found[m.Seq] = m
		}
	}
	return found, err
}

// seqList is the operand of an IN. It starts with 0, which is no entry's seq, because SQL has no empty list.
func seqList(seqs []int64) string {
	list := []byte("0")
	for _, seq := range seqs {
		list = strconv.AppendInt(append(list, ','), seq, 10)
	}
	return fmt.Sprintf("(%s)", list)
}
