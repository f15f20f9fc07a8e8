package directive

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// MaxName is the most characters that a name may have.
const MaxName = 64

// joiners may stand inside a name, but not at its ends.
const joiners = "-_."

func isAlphanumeric(r rune) bool { return unicode.In(r, unicode.Letter, unicode.Number, unicode.Mark) }

// leadingName returns the name that text starts with, without the punctuation after it.
func leadingName(text string) string {
	rest := strings.TrimLeftFunc(text, func(r rune) bool { return isAlphanumeric(r) || strings.ContainsRune(joiners, r) })
	return strings.TrimRight(text[:len(text)-len(rest)], joiners)
}

// Mentionable reports whether Mentions can find the name. Such a name is also valid in a git identity.
func Mentionable(name string) bool {
	first, _ := utf8.DecodeRuneInString(name)
	return isAlphanumeric(first) && leadingName(name) == name && utf8.RuneCountInString(name) <= MaxName
}

// Mentions returns the agents that a message calls with @NAME, in order and once each, spelt as in
// agents. Addresses, URLs, scoped packages and code mention nobody. The time is linear in the text.
func Mentions(text string, agents []string) (mentioned []string) {
	waiting := make(map[string]string, len(agents))
	for _, agent := range agents {
		waiting[strings.ToLower(agent)] = agent
	}
	for _, stretch := range prose(text) {
		for word := range strings.FieldsSeq(stretch) {
			for _, name := range namesIn(word) {
				if agent, found := waiting[name]; found {
					mentioned = append(mentioned, agent)
					delete(waiting, name)
				}
			}
		}
	}
	return mentioned
}

// namesIn returns, in lower case, what one word mentions. "@Dev/@QA" holds two names.
func namesIn(word string) (names []string) {
	word, _, _ = strings.Cut(word, "://")
	for first := true; ; first = false {
		before, after, found := strings.Cut(word, "@")
		if !found {
			return names
		}
		name := leadingName(after)
		word = after[len(name):]
		last, _ := utf8.DecodeLastRuneInString(strings.TrimRight(before, "_+-"))
		attached := isAlphanumeric(last) || last == '\\' || (last == '/' && (first || before != "/")) || (!first && before == "")
		scope := strings.HasPrefix(word, "/") && !strings.HasPrefix(word, "/@")
		if !attached && !scope && !strings.HasPrefix(word, "@") {
			names = append(names, strings.ToLower(name))
		}
	}
}
