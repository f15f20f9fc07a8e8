package policy

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
	"mvdan.cc/sh/v3/syntax"

	"github.com/dispatch/dispatch/internal/core/run"
)

// MaxPrefixBytes limits the length of a rule's command prefix.
const MaxPrefixBytes = 1024

// Rule sets the effect of a class, or of the commands that start with a prefix. Exactly one of Class
// and Prefix is set, except that a Decision's rule of ScopeDefault or ScopeMode may have neither.
type Rule struct {
	Scope  Scope  `json:"scope"`
	Class  Class  `json:"class,omitempty"`
	Prefix string `json:"prefix,omitempty"`
	Effect Effect `json:"effect"`
}

// Target returns the class or the prefix, as ParseRule takes it.
func (r Rule) Target() string { return string(r.Class) + r.Prefix }

// String formats the rule as in `deny "git push" (space)` or `prompt gitPush (default)`.
func (r Rule) String() string {
	return fmt.Sprintf("%s (%s)", r.statement(), r.Scope)
}

func (r Rule) statement() string {
	if r.Prefix != "" {
		return fmt.Sprintf("%s %q", r.Effect, r.Prefix)
	}
	return strings.TrimSpace(fmt.Sprintf("%s %s", r.Effect, r.Class))
}

var camelCase = regexp.MustCompile(`^[a-z]+([A-Z][a-z]*)+$`)

// ParseRule validates a rule that a user wrote. The target is the name of a class, in upper or
// lower case, or the first words of a command. Every error is a *run.InvalidError.
func ParseRule(scope Scope, target, effect string) (Rule, error) {
	rule := Rule{Scope: scope, Effect: Effect(strings.ToLower(strings.TrimSpace(effect)))}
	if scope != ScopeSpace && scope != ScopeAgent && scope != ScopeWorkspace {
		return Rule{}, run.Invalidf("unknown scope %q: use space, agent or workspace", scope)
	}
	if rule.Effect.strictness() < 0 {
		return Rule{}, run.Invalidf("unknown effect %q: use allow, prompt or deny", effect)
	}
	words, err := prefixWords(strings.TrimSpace(strings.TrimPrefix(target, "\uFEFF")))
	if err != nil {
		return Rule{}, err
	}
	if len(words) == 1 {
		rule.Class, err = parseClass(words[0])
		if err != nil {
			return Rule{}, err
		}
		if rule.Class != "" {
			return rule, nil
		}
	}
	rule.Prefix = Quote(words...)
	if len(rule.Prefix) > MaxPrefixBytes {
		return Rule{}, errLongPrefix
	}
	return rule, nil
}

var errLongPrefix = run.Invalidf("a command prefix may have at most %d bytes: give only the command's first words", MaxPrefixBytes)

// prefixWords splits a command prefix into words as a shell would. It refuses a prefix that could never match a command.
func prefixWords(prefix string) ([]string, error) {
	if len(prefix) > MaxPrefixBytes {
		return nil, errLongPrefix
	}
	notPlain := run.Invalidf(`%q is not a command prefix: give the first words of one command, such as "git push", without variables or operators`, prefix)
	if strings.ContainsAny(prefix, "\r\n") {
		return nil, notPlain
	}
	var words []string
	for word, err := range syntax.NewParser().WordsSeq(strings.NewReader(prefix)) {
		if err != nil {
			return nil, notPlain
		}
		text := literal(word, variables{})
		if strings.Contains(text, unknown) || !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl) {
			return nil, notPlain
		}
		if strings.HasSuffix(word.Lit(), "*") {
			return nil, run.Invalidf("%q has a wildcard: leave it out, since a prefix matches whatever follows it", prefix)
		}
		words = append(words, text)
	}
	if len(words) == 0 || words[0] == "" {
		return nil, run.Invalidf(`a rule needs a target: a command prefix such as "git push", or one of %s`, classList())
	}
	if strings.Contains(words[0], "=") {
		return nil, notPlain
	}
	if path.IsAbs(words[0]) {
		words[0] = path.Base(words[0])
	}
	return words, nil
}

// parseClass returns the class that a word names, or "" if the word seems to be a program's name. It returns
// an error for what looks like a misspelt class, which as a command prefix would silently guard nothing.
func parseClass(word string) (Class, error) {
	if strings.Contains(word, "/") {
		return "", nil
	}
	typos := func(c Class) int {
		return levenshtein.ComputeDistance(strings.ToLower(word), strings.ToLower(string(c)))
	}
	nearest := slices.MinFunc(Classes(), func(a, b Class) int { return typos(a) - typos(b) })
	switch {
	case typos(nearest) == 0:
		return nearest, nil
	case typos(nearest) <= max(2, len(nearest)/5):
		return "", run.Invalidf("unknown class %q: did you mean %s?", word, nearest)
	case camelCase.MatchString(word):
		return "", run.Invalidf("unknown class %q: use a command prefix, or one of %s", word, classList())
	default:
		return "", nil
	}
}

func classList() string {
	var names []string
	for _, class := range Classes() {
		names = append(names, string(class))
	}
	return strings.Join(names, ", ")
}
