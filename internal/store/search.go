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

// Indexed is notified when a message or a memory has become searchable.
const Indexed Topic = "indexed"

// maxIndexedWords is the most distinct words of one text that are indexed.
const maxIndexedWords = 20_000

// textIndex holds the statements of the word index, which are the only part of search that differs between the databases.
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
		// The subquery hides the limit from the planner, which then walks the index in order and stops early.
		// Otherwise it would fetch and sort all the matches whenever its statistics suggest that there are few.
		match: `SELECT key FROM search_words
			WHERE stem = (ts_lexize('english_stem', $1))[1] AND key >= $2 AND key < $3 ORDER BY key DESC LIMIT (SELECT $4::bigint)`,
	}
)

// postgresStems yields the stem of each word in $2.
const postgresStems = `unnest(string_to_array($2, ' ')) AS word, unnest(ts_lexize('english_stem', word)) AS stem`

func indexOf(postgres bool) textIndex {
	if postgres {
		return postgresIndex
	}
	return sqliteIndex
}

// Scope is what one search covers: a space's messages or a workspace's memories. Its entries are numbered from 1 to Last.
type Scope struct {
	// ID is the id of the space or the workspace.
	ID   string
	Last int64
	// number identifies the scope in keys. It is 0 for a scope that has not been stored.
	number int64
}

// maxSeq is the highest number of an entry. It is also the mask that takes that number out of a key.
const maxSeq = 1<<32 - 1

// key returns an entry's key in the indexes that all scopes share. The scope's number is in the upper 32 bits and seq in the lower,
// so the entries of a scope form one range of keys. seq is clamped, so that no value reaches another scope's range.
func (s Scope) key(seq int64) int64 { return s.number<<32 | min(max(seq, 0), maxSeq) }

const selectScope = `SELECT number, last_seq FROM search_scopes WHERE id = $1`

// Scope returns the scope of a space or a workspace. It is empty if nothing was ever stored there.
func (r Reader) Scope(ctx context.Context, id string) (Scope, error) {
	return r.scope(ctx, selectScope, id)
}

func (r Reader) scope(ctx context.Context, query, id string) (Scope, error) {
	scope := Scope{ID: run.Readable(id)}
	err := r.db.QueryRowContext(ctx, query, scope.ID).Scan(&scope.number, &scope.Last)
	if err != nil && !errors.Is(err, sql.ErrNoRows) {
		return scope, fmt.Errorf("read the search scope: %w", err)
	}
	return scope, nil
}

// lockScope locks a scope, and creates it if it does not exist. The lock makes its entries commit in the order of their numbers.
func (tx *Tx) lockScope(ctx context.Context, id string) (Scope, error) {
	scope, err := tx.scope(ctx, selectScope+tx.forUpdate(), id)
	if err != nil {
		return scope, err
	}
	if scope.number != 0 {
		return scope, nil
	}
	if err := tx.execute(ctx, "create the search scope",
		`INSERT INTO search_scopes (id) VALUES ($1) ON CONFLICT DO NOTHING`, scope.ID); err != nil {
		return scope, err
	}
	return tx.scope(ctx, selectScope+tx.forUpdate(), id)
}

// indexMessage makes a message searchable, unless it is left out of the conversation.
func (tx *Tx) indexMessage(ctx context.Context, message run.Message) error {
	if message.Unlisted {
		return nil
	}
	scope, err := tx.lockScope(ctx, message.SpaceID)
	if err != nil {
		return err
	}
	return tx.index(ctx, scope, message.Seq, message.Text)
}

// index makes a text searchable as the newest entry of a locked scope.
func (tx *Tx) index(ctx context.Context, scope Scope, seq int64, text string) error {
	tx.Notify(Indexed)
	if err := tx.execute(ctx, "index a text for search",
		`UPDATE search_scopes SET last_seq = $2 WHERE number = $1`, scope.number, seq); err != nil {
		return err
	}
	return tx.execute(ctx, "index a text for search", indexOf(tx.postgres).add, scope.key(seq), indexedWords(text))
}

func indexedWords(text string) string { return strings.Join(SearchWords(text, maxIndexedWords), " ") }

// Matches returns the numbers of up to limit entries that hold any form of a word, newest first. The word must come from SearchWords.
// It searches the entries numbered from from, and below before. Its cost depends on how many it returns, not on the size of the scope.
func (s *Store) Matches(ctx context.Context, scope Scope, word string, from, before int64, limit int) ([]int64, error) {
	scan := func(rows *sql.Rows, seq *int64) error {
		var key int64
		err := rows.Scan(&key)
		*seq = key & maxSeq
		return err
	}
	return queryRows(ctx, s.Reader, "search the word index", scan, indexOf(s.Shared()).match, word, scope.key(from), scope.key(before), limit)
}

// MessagesAt returns a space's messages with these numbers, keyed by number. It leaves out those that are unlisted or still queued.
func (r Reader) MessagesAt(ctx context.Context, spaceID string, seqs []int64) (map[int64]run.Message, error) {
	messages, err := queryDocs[run.Message](ctx, r, "read the messages that were found",
		`SELECT doc FROM messages WHERE space_id = $1 AND NOT queued AND seq IN `+seqList(seqs), spaceID)
	if err != nil {
		return nil, err
	}
	found := map[int64]run.Message{}
	for _, message := range messages {
		if !message.Unlisted {
			found[message.Seq] = message
		}
	}
	return found, nil
}

// seqList formats numbers as the list after an SQL IN. SQL has no empty list, so it always starts with 0, which no entry has.
func seqList(seqs []int64) string {
	list := []byte("0")
	for _, seq := range seqs {
		list = strconv.AppendInt(append(list, ','), seq, 10)
	}
	return fmt.Sprintf("(%s)", list)
}
