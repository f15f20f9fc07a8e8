// Package directive parses a user's message for its slash command and the agents that it mentions. It does no I/O.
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
	// Skill is the skill's name, spelt as in the list that was given to Parse. It is set only for the kind Skill.
	Skill string
	// Text is what follows the command, trimmed. For a plain message, it is the whole message, unchanged.
	Text string
}

// IsTask reports whether the message is an ordinary task for an agent, with or without a skill.
func (d Directive) IsTask() bool { return d.Kind == Plain || d.Kind == Skill }

// IsGoal reports whether the message starts autonomous work.
func (d Directive) IsGoal() bool { return d.Kind == Goal || d.Kind == Loop }

// Parse finds a message's slash command, which may come after mentions. An unknown /NAME is plain text,
// since it may be a path. The only error is a *run.InvalidError for a /skill:NAME that is not among the skills.
func Parse(text string, skills []string) (Directive, error) {
	name, rest, isCommand := Command(text)
	if !isCommand {
		return Directive{Kind: Plain, Text: text}, nil
	}
	if slices.Contains([]Kind{Todo, Compact, Plan, Goal, Loop}, Kind(name)) {
		return Directive{Kind: Kind(name), Text: rest}, nil
	}
	name, explicit := strings.CutPrefix(name, "skill:")
	i := slices.IndexFunc(skills, func(skill string) bool { return strings.ToLower(skill) == name })
	switch {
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

// Command returns the name, in lower case, of the slash command that a message starts with after any mentions, and the text that follows it.
func Command(text string) (name, rest string, isCommand bool) {
	word, rest := firstWord(strings.TrimPrefix(text, "\uFEFF"))
	for isAddress(word) {
		word, rest = firstWord(rest)
	}
	name, isCommand = strings.CutPrefix(strings.ToLower(word), "/")
	return name, strings.TrimSpace(rest), isCommand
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
