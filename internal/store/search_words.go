package store

import (
	"iter"
	"slices"
	"strings"
	"unicode"
)

// maxWordLetters is how much of a word counts.
const maxWordLetters = 64

// stopWords say nothing of a text's subject. Those of one letter, and the halves of contractions, are among them.
var stopWords = slices.Sorted(strings.FieldsSeq(`
	a about above after again against all also am an and any are aren as at be because been before being below between
	both but by can could couldn d did didn do does doesn doing don down during each few for from further had has have
	having he her here hers herself him himself his how i if in into is isn it its itself just let ll m me more most my
	myself no nor not now of off on once only or other our ours ourselves out over own please re s same shall she should
	shouldn so some such t than that the their theirs them themselves then there these they this those through to too
	under until up us ve very was wasn we were what when where which while who whom why will with would wouldn you your
	yours yourself yourselves`))

// SearchWords returns the distinct words by which a text is found, in lower case. They hold only letters, marks and
// digits, so no search syntax. Of more than limit words, the first and the last are kept, half and half.
func SearchWords(text string, limit int) []string {
	var words []string
	seen := map[string]bool{}
	for letters := range split(text) {
		word := strings.ToLower(string(letters[:min(len(letters), maxWordLetters)]))
		if _, stop := slices.BinarySearch(stopWords, word); !stop && word != "" && !seen[word] {
			seen[word] = true
			words = append(words, word)
		}
	}
	if len(words) > limit {
		words = slices.Delete(words, limit/2, len(words)-(limit-limit/2))
	}
	return words
}

// split yields an identifier both whole and in its parts, and a script without spaces as overlapping pairs.
func split(text string) iter.Seq[[]rune] {
	return func(yield func([]rune) bool) {
		for field := range strings.FieldsFuncSeq(text, separates) {
			for stretch := range cut([]rune(field), func(s []rune, i int) bool { return unspaced(s[i-1]) != unspaced(s[i]) }) {
				pieces := identifier(stretch)
				if unspaced(stretch[0]) {
					pieces = pairs(stretch)
				}
				for _, piece := range pieces {
					if !yield(piece) {
						return
					}
				}
			}
		}
	}
}

func separates(r rune) bool {
	return r != '_' && !unicode.In(r, unicode.Letter, unicode.Number, unicode.Mark)
}

func unspaced(r rune) bool {
	return r > unicode.MaxLatin1 && (r == 'ー' || unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul, unicode.Thai))
}

// identifier gives maxRetries and MAX_RETRIES the same pieces.
func identifier(name []rune) [][]rune {
	var parts [][]rune
	for part := range cut(name, func(s []rune, i int) bool {
		endsAcronym := unicode.IsUpper(s[i-1]) && i+2 < len(s) && unicode.IsLower(s[i+1])
		return s[i] == '_' || s[i-1] == '_' || unicode.IsUpper(s[i]) && (unicode.IsLower(s[i-1]) || endsAcronym)
	}) {
		if part[0] != '_' {
			parts = append(parts, part)
		}
	}
	return append(parts, slices.Concat(parts...))
}

func pairs(letters []rune) [][]rune {
	var found [][]rune
	for i := range max(len(letters)-1, 1) {
		found = append(found, letters[i:min(i+2, len(letters))])
	}
	return found
}

// cut divides letters before each position at which boundary holds.
func cut(letters []rune, boundary func([]rune, int) bool) iter.Seq[[]rune] {
	return func(yield func([]rune) bool) {
		start := 0
		for i := 1; i <= len(letters); i++ {
			if i == len(letters) || boundary(letters, i) {
				if !yield(letters[start:i]) {
					return
				}
				start = i
			}
		}
	}
}
