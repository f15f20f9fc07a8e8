// Package recall finds the older messages and the memories that bear on a text: by their words,
// and by their meaning where an embedding model is configured.
package recall

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
	"github.com/dispatch/dispatch/internal/platform/embedding"
	"github.com/dispatch/dispatch/internal/store"
)

// MaxResults is the most that one search returns.
const MaxResults = 200

// spareCandidates make up for those that turn out to be queued, or very long.
const spareCandidates = 24

// Service searches one database.
type Service struct {
	DB *store.Store
	// Embedder is nil for full-text search alone.
	Embedder *embedding.Client
}

// Messages returns a space's most relevant listed and delivered messages whose seq is below beforeSeq, best first.
func (s Service) Messages(ctx context.Context, spaceID string, beforeSeq int64, query string, limit int) ([]run.Message, error) {
	messages := source[run.Message]{spaceID, beforeSeq, s.DB.MessagesAt, func(m run.Message) int { return len(m.Text) }}
	return messages.search(ctx, s, query, limit)
}

// Memories returns a workspace's most relevant memories, best first.
func (s Service) Memories(ctx context.Context, workspaceID, query string, limit int) ([]team.Memory, error) {
	memories := source[team.Memory]{workspaceID, math.MaxInt64, s.DB.MemoriesAt, func(m team.Memory) int { return len(m.Text) }}
	return memories.search(ctx, s, query, limit)
}

// source is the records of one scope that lie below a seq.
type source[T any] struct {
	id     string
	before int64
	load   func(ctx context.Context, id string, seqs []int64) (map[int64]T, error)
	size   func(T) int
}

func (from source[T]) search(ctx context.Context, s Service, query string, limit int) ([]T, error) {
	scope, err := s.DB.Scope(ctx, from.id)
	before, limit := min(from.before, scope.Last+1), min(limit, MaxResults)
	if err != nil || before <= 1 || limit <= 0 {
		return nil, err
	}
	byWords, err := s.byWords(ctx, scope, before, query)
	if err != nil {
		return nil, err
	}
	byMeaning, err := s.byMeaning(ctx, scope, before, query)
	if err != nil {
		return nil, err
	}
	worded, meant := byWords.best(limit+spareCandidates), byMeaning.best(limit+spareCandidates)
	records, err := from.load(ctx, scope.ID, slices.Concat(worded, meant))
	if err != nil {
		return nil, err
	}
	adjusted := scores{}
	for _, seq := range worded {
		if record, found := records[seq]; found {
			adjusted[seq] = byWords[seq] / dilution(from.size(record))
		}
	}
	var results []T
	for _, seq := range fuse(adjusted.contenders(), meant) {
		if record, found := records[seq]; found && len(results) < limit {
			results = append(results, record)
		}
	}
	return results, nil
}

// scores holds the relevance of entries, by seq.
type scores map[int64]float64

// best ranks the entries. Among equals the newer wins, since it may correct the older.
func (s scores) best(limit int) []int64 {
	seqs := slices.SortedFunc(maps.Keys(s), func(a, b int64) int { return cmp.Or(cmp.Compare(s[b], s[a]), cmp.Compare(b, a)) })
	return seqs[:min(len(seqs), limit)]
}

// contenders ranks the entries that have at least a fifth of the best score.
func (s scores) contenders() []int64 {
	seqs := s.best(len(s))
	if weak := slices.IndexFunc(seqs, func(seq int64) bool { return s[seq] < s[seqs[0]]/5 }); weak >= 0 {
		return seqs[:weak]
	}
	return seqs
}

// fuse joins rankings, each best first, by reciprocal rank. Ties keep the order of first appearance.
func fuse(rankings ...[]int64) (seqs []int64) {
	const offset = 60 // the usual one, which keeps one first place from outweighing agreement
	fused := scores{}
	for _, ranking := range rankings {
		for rank, seq := range ranking {
			if fused[seq] == 0 {
				seqs = append(seqs, seq)
			}
			fused[seq] += 1 / float64(offset+rank+1)
		}
	}
	slices.SortStableFunc(seqs, func(a, b int64) int { return cmp.Compare(fused[b], fused[a]) })
	return seqs
}
