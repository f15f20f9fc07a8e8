package prompt

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/dispatch/dispatch/internal/core/run"
)

// WindowCharacters bounds the verbatim history, whatever the model's context size.
const WindowCharacters = 50_000

// WindowMessages is more messages than a window can hold.
const WindowMessages = WindowCharacters / 40

const omitted = "(Earlier messages are left out: `" + run.ToolGetMessages + "` reads them.)"

// Fit returns the most recent messages that fit the window.
func Fit(history []run.Message) []run.Message {
	const gap = len("\n\n")
	room := WindowCharacters - len(omitted)
	for i, m := range slices.Backward(history) {
		if room -= utf8.RuneCountInString(entry(m)) + gap; room < 0 {
			return history[i+1:]
		}
	}
	return history
}

// Window writes the messages that fit, each under its author.
func Window(history []run.Message) string {
	kept := Fit(history)
	entries := []string{when(len(kept) < len(history), omitted)}
	for _, m := range kept {
		entries = append(entries, entry(m))
	}
	return join(entries...)
}

// entry gives one message half of the window at most, so a huge one never pushes out all the others.
func entry(m run.Message) string { return Quote(m, WindowCharacters/2) }

// Quote writes a message under its author, with at most limit characters of its text.
// The text cannot end the quotation, so it cannot pass for another's words or for a section of the prompt.
func Quote(m run.Message, limit int) string {
	text := shorten(strings.ReplaceAll(m.Text, "</message", `<\/message`), limit)
	return fmt.Sprintf("<message number=\"%d\" author=%q>\n%s\n</message>", m.Seq, author(m), text)
}

func author(m run.Message) string { return run.Headline(m.Author, 100) + when(m.FromAgent, " (agent)") }

func shorten(text string, limit int) string {
	const cut = "\n[… cut …]\n"
	if utf8.RuneCountInString(text) <= limit {
		return text
	}
	runes, keep := []rune(text), (limit-len(cut))/2
	return string(runes[:keep]) + cut + string(runes[len(runes)-keep:])
}
