package live

import (
	"slices"
	"strings"
)

// Completion is a word that Tab can complete, such as "/diff" or "@Reviewer".
type Completion struct{ Word, Help string }

// completer completes the word before the cursor.
type completer struct {
	all []Completion
	// cycle holds the choices while Tab goes through them, and chosen is the index of the one in the editor.
	cycle  []Completion
	chosen int
}

// wordBefore returns the part of a word that is before the cursor, and all that comes before that.
func wordBefore(b *buffer) (earlier, word string) {
	earlier = strings.TrimRightFunc(b.before, notSpace)
	return earlier, b.before[len(earlier):]
}

// choices returns the completions of the word before the cursor.
func (c *completer) choices(b *buffer) []Completion {
	if c.cycle != nil {
		return c.cycle
	}
	earlier, word := wordBefore(b)
	if word == "" {
		return nil
	}
	// A command starts the message, or follows its leading mentions.
	isText := func(field string) bool { return !strings.HasPrefix(field, "@") }
	if word[0] == '/' && slices.ContainsFunc(strings.Fields(earlier), isText) {
		return nil
	}
	var choices []Completion
	for _, candidate := range c.all {
		if strings.HasPrefix(strings.ToLower(candidate.Word), strings.ToLower(word)) {
			choices = append(choices, candidate)
		}
	}
	return choices
}

// complete puts the only choice in the editor, or else the next one in the direction of step. It reports whether there was any.
func (c *completer) complete(b *buffer, step int) bool {
	choices := c.choices(b)
	earlier, _ := wordBefore(b)
	switch {
	case len(choices) == 0:
		return false
	case len(choices) == 1:
		b.before = earlier + choices[0].Word + " "
		return true
	case c.cycle == nil:
		c.cycle = choices
		c.chosen = min(step, 0)
	default:
		c.chosen += step
	}
	c.chosen = (c.chosen + len(choices)) % len(choices)
	b.before = earlier + choices[c.chosen].Word
	return true
}
