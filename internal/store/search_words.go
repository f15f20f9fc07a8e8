package store

import (
	"iter"
	"slices"
	"strings"
	"unicode"
)

// maxWordLetters is the length to which a longer word is cut.
const maxWordLetters = 64

// stopWords are too common to say what a text is about, and are not indexed. The list includes the parts of contractions, such as "didn" and "t".
var stopWords = slices.Sorted(strings.FieldsSeq(`
	a about above after again against all also am an and any are aren as at be because been before being below between
	both but by can could couldn d did didn do does doesn doing don down during each few for from further had has have
	having he her here hers herself him himself his how i if in into is isn it its itself just let ll m me more most my
	myself no nor not now of off on once only or other our ours ourselves out over own please re s same shall she should
	shouldn so some such t than that the their theirs them themselves then there these they this those through to too
	under until up us ve very was wasn we were what when where which while who whom why will with would wouldn you your
	yours yourself yourselves`))

// SearchWords returns the distinct words by which a text is found, in lower case. They consist of letters, marks and digits only,
// so none can be taken for search syntax. If there are more than limit, half are kept from the start and half from the end.
func SearchWords(text string, limit int) []string {
	var words []string
	seen := map[string]bool{}
	for letters := range splitWords(text) {
		word := strings.ToLower(string(letters[:min(len(letters), maxWordLetters)]))
		_, isStopWord := slices.BinarySearch(stopWords, word)
		if word == "" || isStopWord || seen[word] {
			continue
		}
		seen[word] = true
		words = append(words, word)
	}
	if len(words) > limit {
		fromStart := limit / 2
		fromEnd := limit - fromStart
		words = slices.Delete(words, fromStart, len(words)-fromEnd)
	}
	return words
}

// splitWords yields the words of a text. An identifier is yielded both whole and in its parts.
// Text in a script without spaces is yielded as overlapping pairs of letters, since its words cannot be told apart.
func splitWords(text string) iter.Seq[[]rune] {
	scriptChanges := func(letters []rune, i int) bool { return unspaced(letters[i-1]) != unspaced(letters[i]) }
	return func(yield func([]rune) bool) {
		for field := range strings.FieldsFuncSeq(text, separates) {
			for stretch := range cut([]rune(field), scriptChanges) {
				split := identifierParts
				if unspaced(stretch[0]) {
					split = pairs
				}
				for _, word := range split(stretch) {
					if !yield(word) {
						return
					}
				}
			}
		}
	}
}

// separates reports whether a character comes between words.
func separates(r rune) bool {
	return r != '_' && !unicode.In(r, unicode.Letter, unicode.Number, unicode.Mark)
}

// unspaced reports whether a character belongs to a script whose words are not reliably divided by spaces, such as Chinese or Thai.
func unspaced(r rune) bool {
	return r > unicode.MaxLatin1 && (r == 'ー' || unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul, unicode.Thai))
}

// identifierParts returns the parts of an identifier, and then all of them joined.
// Letter case aside, maxRetries and MAX_RETRIES both give max, retries and maxretries.
func identifierParts(name []rune) [][]rune {
	var parts [][]rune
	for part := range cut(name, startsPart) {
		if part[0] != '_' {
			parts = append(parts, part)
		}
	}
	return append(parts, slices.Concat(parts...))
}

// startsPart reports whether a new part of an identifier starts at index i. An underscore is a part of its own.
func startsPart(name []rune, i int) bool {
	if name[i] == '_' || name[i-1] == '_' {
		return true
	}
	if !unicode.IsUpper(name[i]) {
		return false
	}
	// This finds the S of HTTPServer. It needs two more letters to follow, so that a plural such as URLs stays whole.
	followsAcronym := unicode.IsUpper(name[i-1]) && i+2 < len(name) && unicode.IsLower(name[i+1])
	return unicode.IsLower(name[i-1]) || followsAcronym
}

// pairs returns each two neighbouring letters, or the only letter.
func pairs(letters []rune) [][]rune {
	var found [][]rune
	for i := range max(len(letters)-1, 1) {
		found = append(found, letters[i:min(i+2, len(letters))])
	}
	return found
}

// cut divides letters into pieces. A new piece starts at each index for which boundary is true.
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
