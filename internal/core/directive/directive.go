// Package directive reads what a message asks for: its command, and the agents that it mentions. It does no I/O.
package directive

import (
	"slices"
	"strings"
	"unicode"

	"github.com/dispatch/dispatch/internal/core/run"
)

// Kind is the command that a message starts with.
type Kind string

// The kinds. Plain is a message with no command.
const (
	Plain   Kind = "plain"
	Todo    Kind = "todo"
	Compact Kind = "compact"
	Plan    Kind = "plan"
	Goal    Kind = "goal"
	Loop    Kind = "loop"
	Skill   Kind = "skill"
)

// Directive is what a message asks for.
type Directive struct {
	Kind Kind
	// Skill is spelt as in the list given to Parse.
	Skill string
	// Text is what follows the command, trimmed, or the whole of a plain message, untouched.
	Text string
}

// IsTask reports whether the message is just work for an agent: plain words, or a skill.
func (d Directive) IsTask() bool { return d.Kind == Plain || d.Kind == Skill }

// IsGoal reports whether the message starts autonomous work.
func (d Directive) IsGoal() bool { return d.Kind == Goal || d.Kind == Loop }

// Parse finds a message's command, which may follow leading mentions. Its only error is a
// *run.InvalidError for a /skill:NAME that is not among the skills.
func Parse(text string, skills []string) (Directive, error) {
	word, rest := firstWord(strings.TrimPrefix(text, "\uFEFF"))
	for isAddress(word) {
		word, rest = firstWord(rest)
	}
	name, isCommand := strings.CutPrefix(strings.ToLower(word), "/")
	if !isCommand {
		return Directive{Kind: Plain, Text: text}, nil
	}
	rest = strings.TrimSpace(rest)
	if slices.Contains([]Kind{Todo, Compact, Plan, Goal, Loop}, Kind(name)) {
		return Directive{Kind: Kind(name), Text: rest}, nil
	}
	name, explicit := strings.CutPrefix(name, "skill:")
	switch i := slices.IndexFunc(skills, func(skill string) bool { return strings.ToLower(skill) == name }); {
	case i >= 0:
		return Directive{Kind: Skill, Skill: skills[i], Text: rest}, nil
	case !explicit:
		return Directive{Kind: Plain, Text: text}, nil
	case len(skills) == 0:
		return Directive{}, run.Invalidf("unknown skill %.80q: there are no skills yet, so add one to the team file and run `dispatch apply`", name)
	default:
		return Directive{}, run.Invalidf("unknown skill %.80q: use one of %s", name, strings.Join(skills, ", "))
	}
}

func firstWord(text string) (word, rest string) {
	text = strings.TrimLeftFunc(text, unicode.IsSpace)
	if end := strings.IndexFunc(text, unicode.IsSpace); end >= 0 {
		return text[:end], text[end:]
	}
	return text, ""
}

// isAddress reports whether a word is only mentions, such as "@Dev:" or "@Dev,@QA".
func isAddress(word string) bool {
	for part := range strings.SplitSeq(strings.TrimRight(word, ",:;.!"), ",") {
		if name, found := strings.CutPrefix(part, "@"); !found || !Mentionable(name) {
			return false
		}
	}
	return true
}
