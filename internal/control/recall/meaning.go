package recall

import (
	"context"
	"log/slog"
	"strings"
	"time"

	"github.com/dispatch/dispatch/internal/platform/embedding"
	"github.com/dispatch/dispatch/internal/store"
)

// MaxVectors is how many of a scope's newest entries are compared by meaning. Older ones are found by their words.
const MaxVectors = 2000

// queryTimeout is how long a search waits for the endpoint before it goes on without.
const queryTimeout = 2 * time.Second

// Models differ in how similar they find unrelated texts, from 0.1 to 0.7. These texts measure that for each query,
// and an entry counts only if it is nearer than they are, by margin of the way that is left to 1.
var unrelated = []string{
	"Herons wade through marshes at dawn.",
	"Grandmother simmered plums with cinnamon.",
	"Baroque violinists favoured gut strings.",
}

const margin = 0.3

// byMeaning scores the entries that are close to the query. A failure of the endpoint only leaves it empty.
func (s Service) byMeaning(ctx context.Context, scope store.Scope, before int64, query string) (scores, error) {
	near := scores{}
	if s.Embedder == nil || strings.TrimSpace(query) == "" {
		return near, nil
	}
	stored, err := s.DB.Vectors(ctx, scope, s.Embedder.Model, before, MaxVectors)
	if err != nil || len(stored) == 0 {
		return near, err
	}
	call, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	vectors, err := s.Embedder.Embed(call, append([]string{query}, unrelated...))
	if err != nil {
		slog.WarnContext(ctx, "searching by words alone, because the embedding endpoint did not answer", "error", err)
		return near, ctx.Err()
	}
	var chance float64
	for _, other := range vectors[1:] {
		chance = max(chance, embedding.Similarity(vectors[0], other))
	}
	for _, entry := range stored {
		vector, err := embedding.Decode(entry.Encoded)
		if err != nil {
			return nil, err
		}
		if similarity := embedding.Similarity(vectors[0], vector); similarity > chance+margin*(1-chance) {
			near[entry.Seq] = similarity
		}
	}
	return near, nil
}
