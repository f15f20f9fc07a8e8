package recall

import (
	"context"
	"math"

	"github.com/dispatch/dispatch/internal/store"
)

// These bound a search, whatever the size of its scope. Within the horizon every match counts, so a fact is found
// even by a combination of common words. Beyond it, each word brings only its newest matches.
const (
	maxQueryWords = 32
	horizon       = 8000
	olderMatches  = 64
)

// A word is common if more than commonCount entries hold it, and more than commonShare of them.
const (
	commonCount = 20
	commonShare = 0.05
)

// byWords scores the entries that hold an uncommon word of the query, or more than half of its words.
func (s Service) byWords(ctx context.Context, scope store.Scope, before int64, query string) (scores, error) {
	type hit struct {
		score    float64
		words    int
		uncommon bool
	}
	hits := map[int64]hit{}
	words := store.SearchWords(query, maxQueryWords)
	for _, word := range words {
		seqs, share, err := s.matches(ctx, scope, before, word)
		if err != nil {
			return nil, err
		}
		// Squared, so that one rare word outweighs several common ones.
		rarity := math.Log1p(1 / share)
		uncommon := len(seqs) <= commonCount || share <= commonShare
		for _, seq := range seqs {
			h := hits[seq]
			hits[seq] = hit{h.score + rarity*rarity, h.words + 1, h.uncommon || uncommon}
		}
	}
	relevant := scores{}
	for seq, h := range hits {
		if h.uncommon || 2*h.words > len(words) {
			relevant[seq] = h.score
		}
	}
	return relevant, nil
}

// matches returns the entries that hold a word, and their share of the entries that were looked through.
func (s Service) matches(ctx context.Context, scope store.Scope, before int64, word string) (seqs []int64, share float64, err error) {
	edge, oldest := max(before-horizon, 1), int64(1)
	if seqs, err = s.DB.Matches(ctx, scope, word, edge, before, horizon); err != nil {
		return nil, 0, err
	}
	if edge > 1 {
		older, err := s.DB.Matches(ctx, scope, word, 1, edge, olderMatches)
		if err != nil {
			return nil, 0, err
		}
		if seqs = append(seqs, older...); len(older) == olderMatches {
			oldest = older[len(older)-1]
		}
	}
	return seqs, float64(len(seqs)) / float64(before-oldest), nil
}

// dilution discounts a long text, such as a pasted log, which holds most words by chance.
func dilution(bytes int) float64 {
	const ordinary = 1000
	return 1 + math.Log(max(float64(bytes)/ordinary, 1))/2
}
