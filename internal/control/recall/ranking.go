package recall

import (
	"cmp"
	"maps"
	"slices"
)

// scores maps the seq of an entry to its relevance. Higher is better.
type scores map[int64]float64

// best returns the seqs of at most limit entries, best first. Of two with the same score the newer comes first,
// since it may correct the older.
func (s scores) best(limit int) []int64 {
	seqs := slices.SortedFunc(maps.Keys(s), func(a, b int64) int {
		return cmp.Or(cmp.Compare(s[b], s[a]), cmp.Compare(b, a))
	})
	return seqs[:min(len(seqs), limit)]
}

// withoutWeak returns the seqs of the entries that have at least a fifth of the best score, best first.
func (s scores) withoutWeak() []int64 {
	seqs := s.best(len(s))
	for i, seq := range seqs {
		if s[seq] < s[seqs[0]]/5 {
			return seqs[:i]
		}
	}
	return seqs
}

// fuse merges rankings, each best first, by reciprocal rank fusion. Ties keep the order of first appearance.
func fuse(rankings ...[]int64) []int64 {
	// This is the method's usual constant. It keeps a first place in one ranking from outweighing a good place in all.
	const offset = 60
	var seqs []int64
	fused := scores{}
	for _, ranking := range rankings {
		for rank, seq := range ranking {
			if _, seen := fused[seq]; !seen {
				seqs = append(seqs, seq)
			}
			fused[seq] += 1 / float64(offset+rank+1)
		}
	}
	slices.SortStableFunc(seqs, func(a, b int64) int { return cmp.Compare(fused[b], fused[a]) })
	return seqs
}
