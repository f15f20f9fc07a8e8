package directive

import (
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/dispatch/dispatch/internal/core/run"
)

// CheckAddress refuses a message that opens with a mistyped @NAME, since another agent would get it, at a cost.
// A name that resembles no agent's, or that comes later in the text, may well be a person's or a decorator's.
func CheckAddress(text string, agents []string) error {
	for word, rest := firstWord(text); isAddress(word); word, rest = firstWord(rest) {
		for _, name := range namesIn(word) {
			if slices.ContainsFunc(agents, func(agent string) bool { return strings.EqualFold(agent, name) }) {
				continue
			}
			if i := slices.IndexFunc(agents, func(agent string) bool { return Resembles(name, strings.ToLower(agent)) }); i >= 0 {
				return run.Invalidf(`there is no agent @%s: did you mean @%s? To send it as it is, write \@%[1]s`, name, agents[i])
			}
		}
	}
	return nil
}

// Resembles reports whether a word is one typing mistake away from another: a letter too many, too few or wrong, or two that are swapped.
func Resembles(word, other string) bool {
	switch levenshtein.ComputeDistance(word, other) {
	case 1:
		return true
	case 2:
		return slices.Equal(slices.Sorted(slices.Values([]rune(word))), slices.Sorted(slices.Values([]rune(other))))
	}
	return false
}
