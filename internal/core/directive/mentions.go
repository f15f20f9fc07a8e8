package directive

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// MaxName is the length of the longest name that can be mentioned, in characters.
const MaxName = 64

// joiners are the punctuation marks that may appear inside a name, but not at its start or end.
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

// Mentions returns the agents that a message addresses with @NAME, in order and once each, spelt as in agents.
// An @ in an email address, a URL, a scoped npm package or code is not a mention. It takes linear time.
func Mentions(text string, agents []string) (mentioned []string) {
	unmentioned := make(map[string]string, len(agents))
	for _, agent := range agents {
		unmentioned[strings.ToLower(agent)] = agent
	}
	for _, stretch := range prose(text) {
		for word := range strings.FieldsSeq(stretch) {
			for _, name := range namesIn(word) {
				if agent, found := unmentioned[name]; found {
					mentioned = append(mentioned, agent)
					delete(unmentioned, name)
				}
			}
		}
	}
	return mentioned
}

// namesIn returns the names that one word mentions, in lower case. There can be several, as in "@Dev/@QA".
func namesIn(word string) (names []string) {
	word, _, _ = strings.Cut(word, "://")
	for first := true; ; first = false {
		before, after, found := strings.Cut(word, "@")
		if !found {
			return names
		}
		name := leadingName(after)
		word = after[len(name):]
		if canStartMention(before, first) && canEndMention(word) {
			names = append(names, strings.ToLower(name))
		}
	}
}

// canStartMention reports whether an @ begins a mention, given the text before it. That text goes back
// to the start of the word if first is set, and otherwise to the end of the previous @NAME.
func canStartMention(before string, first bool) bool {
	last, _ := utf8.DecodeLastRuneInString(strings.TrimRight(before, "_+-"))
	switch {
	case isAlphanumeric(last) || last == '\\':
		return false // This is an email address, or an escaped @.
	case last == '/':
		return !first && before == "/" // A slash may separate two mentions. Otherwise this is a path.
	default:
		return first || before != "" // In @user@host, the second @ belongs to the first.
	}
}

// canEndMention reports whether the text after a name leaves it a mention, unlike in @scope/package or @user@host.
func canEndMention(after string) bool {
	if strings.HasPrefix(after, "/") {
		return strings.HasPrefix(after, "/@")
	}
	return !strings.HasPrefix(after, "@")
}
