package prompt

import (
	"slices"
	"unicode/utf8"

	"github.com/dispatch/dispatch/internal/run"
)

// WindowCharacters bounds the verbatim history, whatever the model's context size.
const WindowCharacters = 50_000

// WindowMessages is more messages than a window can hold.
const WindowMessages = WindowCharacters / 10

// Window returns the most recent messages that fit, each under its author.
// One message gets half of the room at most, so a huge one never pushes out all the others.
func Window(history []run.Message) string {
	const omitted = "(Earlier messages are left out: `" + run.ToolGetMessages + "` reads them.)"
	const gap = len("\n\n")
	var entries []string
	room := WindowCharacters - len(omitted)
	for _, m := range slices.Backward(history) {
		entry := "## " + m.Author + when(m.FromAgent, " (agent)") + "\n" + shorten(m.Text, WindowCharacters/2)
		if room -= utf8.RuneCountInString(entry) + gap; room < 0 {
			entries = append(entries, omitted)
			break
		}
		entries = append(entries, entry)
	}
	slices.Reverse(entries)
	return join(entries...)
}

func shorten(text string, limit int) string {
	const cut = "\n[… cut …]\n"
	if utf8.RuneCountInString(text) <= limit {
		return text
	}
	runes, keep := []rune(text), (limit-len(cut))/2
	return string(runes[:keep]) + cut + string(runes[len(runes)-keep:])
}
