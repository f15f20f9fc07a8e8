package recall

import (
	"context"
	"math"

	"github.com/dispatch/dispatch/internal/store"
)

// These constants bound the work of a search, however large its scope is.
const (
	// maxQueryWords is how many words of the query are looked up.
	maxQueryWords = 32
	// horizon is how many of the newest entries are searched completely. Among them, a fact can be found even by a
	// combination of common words.
	horizon = 8000
	// olderMatches is how many matches each word brings from beyond the horizon, the newest first.
	olderMatches = 64
)

// A word is common if more than commonCount entries have it, and those are more than commonShare of all entries.
const (
	commonCount = 20
	commonShare = 0.05
)

// wordHit is how well one entry matches the words of a query.
type wordHit struct {
	score           float64
	words           int
	hasUncommonWord bool
}

// byWords scores the entries that have an uncommon word of the query, or more than half of its words.
// The rarer a word is, the more it adds to the score.
func (s Service) byWords(ctx context.Context, scope store.Scope, before int64, query string) (scores, error) {
	words := store.SearchWords(query, maxQueryWords)
	hits := map[int64]wordHit{}
	for _, word := range words {
		seqs, share, err := s.matches(ctx, scope, before, word)
		if err != nil {
			return nil, err
		}
		rarity := math.Log1p(1 / share)
		uncommon := len(seqs) <= commonCount || share <= commonShare
		for _, seq := range seqs {
			hit := hits[seq]
			// The rarity is squared, so that one rare word outweighs several common ones.
			hit.score += rarity * rarity
			hit.words++
			hit.hasUncommonWord = hit.hasUncommonWord || uncommon
			hits[seq] = hit
		}
	}

	relevant := scores{}
	for seq, hit := range hits {
		if hit.hasUncommonWord || 2*hit.words > len(words) {
			relevant[seq] = hit.score
		}
	}
	return relevant, nil
}

// matches returns the seqs of the entries that have a word, and their share of the entries that were searched.
func (s Service) matches(ctx context.Context, scope store.Scope, before int64, word string) (seqs []int64, share float64, err error) {
	horizonStart := max(before-horizon, 1)
	seqs, err = s.DB.Matches(ctx, scope, word, horizonStart, before, horizon)
	if err != nil {
		return nil, 0, err
	}
	oldestSearched := int64(1)
	if horizonStart > 1 {
		older, err := s.DB.Matches(ctx, scope, word, 1, horizonStart, olderMatches)
		if err != nil {
			return nil, 0, err
		}
		seqs = append(seqs, older...)
		if len(older) == olderMatches {
			// The search stopped at its limit, and did not see the entries before this one.
			oldestSearched = older[len(older)-1]
		}
	}
	return seqs, float64(len(seqs)) / float64(before-oldestSearched), nil
}

// lengthPenalty returns what a text's score is divided by. It is above 1 for a long text, such as a pasted log,
// which has most words by chance.
func lengthPenalty(bytes int) float64 {
	const ordinaryBytes = 1000
	return 1 + math.Log(max(float64(bytes)/ordinaryBytes, 1))/2
}
