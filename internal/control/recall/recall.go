// Package recall searches a space's older messages and a workspace's memories for those that are relevant to a text.
//
// It ranks entries by the words that they share with the text (words.go) and, if an embedding model is configured,
// by their meaning (meaning.go), and then merges the two rankings (ranking.go). A background loop computes the
// embeddings (embed.go).
//
// The messages of one space, or the memories of one workspace, form a scope. Its entries are numbered from 1, and
// that number is called their seq.
package recall

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
	"github.com/dispatch/dispatch/internal/platform/embedding"
	"github.com/dispatch/dispatch/internal/store"
)

// MaxResults is the most that one search returns.
const MaxResults = 200

// spareCandidates is how many more candidates are loaded than were asked for. Some drop out, or down, once they are
// loaded: messages that no agent has been given yet, and very long texts.
const spareCandidates = 24

// Service searches one database.
type Service struct {
	DB *store.Store
	// Embedder is nil if no embedding model is configured. Searches then go by words alone.
	Embedder *embedding.Client
}

// Messages returns the most relevant of a space's messages whose seq is below beforeSeq, best first.
// It leaves out unlisted messages, and those that are still queued.
func (s Service) Messages(ctx context.Context, spaceID string, beforeSeq int64, query string, limit int) ([]run.Message, error) {
	messages := corpus[run.Message]{
		scopeID:   spaceID,
		beforeSeq: beforeSeq,
		load:      s.DB.MessagesAt,
		textBytes: func(message run.Message) int { return len(message.Text) },
	}
	return search(ctx, s, messages, query, limit)
}

// Memories returns a workspace's most relevant memories, best first.
func (s Service) Memories(ctx context.Context, workspaceID, query string, limit int) ([]team.Memory, error) {
	memories := corpus[team.Memory]{
		scopeID:   workspaceID,
		beforeSeq: math.MaxInt64,
		load:      s.DB.MemoriesAt,
		textBytes: func(memory team.Memory) int { return len(memory.Text) },
	}
	return search(ctx, s, memories, query, limit)
}

// corpus is the records that a search looks through: those of one scope whose seq is below beforeSeq.
type corpus[T any] struct {
	scopeID   string
	beforeSeq int64
	// load reads records by their seqs. It leaves out those that must not be found.
	load      func(ctx context.Context, scopeID string, seqs []int64) (map[int64]T, error)
	textBytes func(T) int
}

// search returns the records of a corpus that are most relevant to a query, best first.
func search[T any](ctx context.Context, s Service, in corpus[T], query string, limit int) ([]T, error) {
	scope, err := s.DB.Scope(ctx, in.scopeID)
	if err != nil {
		return nil, fmt.Errorf("read the search index: %w", err)
	}
	before := min(in.beforeSeq, scope.Last+1)
	limit = min(limit, MaxResults)
	if before <= 1 || limit <= 0 {
		return nil, nil
	}

	wordScores, err := s.byWords(ctx, scope, before, query)
	if err != nil {
		return nil, fmt.Errorf("search by words: %w", err)
	}
	meaningScores, err := s.byMeaning(ctx, scope, before, query)
	if err != nil {
		return nil, fmt.Errorf("search by meaning: %w", err)
	}
	bestByWords := wordScores.best(limit + spareCandidates)
	bestByMeaning := meaningScores.best(limit + spareCandidates)
	records, err := in.load(ctx, scope.ID, slices.Concat(bestByWords, bestByMeaning))
	if err != nil {
		return nil, fmt.Errorf("load the search results: %w", err)
	}

	// The index does not know how long a text is, so long ones can only be marked down now that they are loaded.
	adjusted := scores{}
	for _, seq := range bestByWords {
		if record, found := records[seq]; found {
			adjusted[seq] = wordScores[seq] / lengthPenalty(in.textBytes(record))
		}
	}

	var results []T
	for _, seq := range fuse(adjusted.withoutWeak(), bestByMeaning) {
		if record, found := records[seq]; found && len(results) < limit {
			results = append(results, record)
		}
	}
	return results, nil
}
