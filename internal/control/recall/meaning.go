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

// queryTimeout is how long a search waits for the embedding endpoint before it goes on with words alone.
const queryTimeout = 2 * time.Second

// unrelated are texts that have nothing to do with any query. Models differ in how similar they find unrelated
// texts, from 0.1 to 0.7, so no fixed threshold suits them all. Each search embeds these too, to measure that baseline.
var unrelated = []string{
	"Herons wade through marshes at dawn.",
	"Grandmother simmered plums with cinnamon.",
	"Baroque violinists favoured gut strings.",
}

// margin places the threshold for a match: this share of the way from the baseline to a similarity of 1.
// With all-MiniLM-L6-v2, a fact that bears on a task is mostly above 0.15, and one that does not is nearly always below.
const margin = 0.15

// byMeaning scores the entries whose embeddings are close to the query's. If the endpoint fails, it finds nothing,
// and that is no error.
func (s Service) byMeaning(ctx context.Context, scope store.Scope, before int64, query string) (scores, error) {
	if s.Embedder == nil || strings.TrimSpace(query) == "" {
		return scores{}, nil
	}
	stored, err := s.DB.Vectors(ctx, scope, s.Embedder.Model, before, MaxVectors)
	if err != nil {
		return nil, err
	}
	if len(stored) == 0 {
		return scores{}, nil
	}

	embedCtx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	vectors, err := s.Embedder.Embed(embedCtx, append([]string{query}, unrelated...))
	if err != nil {
		slog.WarnContext(ctx, "searching by words alone, because the embedding endpoint did not answer", "error", err)
		return scores{}, ctx.Err()
	}
	queryVector := vectors[0]
	var baseline float64
	for _, other := range vectors[1:] {
		baseline = max(baseline, embedding.Similarity(queryVector, other))
	}
	threshold := baseline + margin*(1-baseline)

	near := scores{}
	for _, entry := range stored {
		vector, err := embedding.Decode(entry.Encoded)
		if err != nil {
			return nil, err
		}
		if similarity := embedding.Similarity(queryVector, vector); similarity > threshold {
			near[entry.Seq] = similarity
		}
	}
	return near, nil
}
