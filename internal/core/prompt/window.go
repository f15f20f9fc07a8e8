package prompt

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/dispatch/dispatch/internal/core/run"
)

// WindowCharacters limits how much of the conversation a prompt quotes, whatever the size of the model's context.
const WindowCharacters = 50_000

// WindowMessages is more messages than can ever fit in WindowCharacters, so it is enough to load that many.
const WindowMessages = WindowCharacters / 40

const omitted = "(Earlier messages are left out: `" + run.ToolGetMessages + "` reads them.)"

// Fit returns the most recent messages that fit the window.
func Fit(history []run.Message) []run.Message {
	const gap = len("\n\n")
	room := WindowCharacters - len(omitted)
	for i, message := range slices.Backward(history) {
		room -= utf8.RuneCountInString(entry(message)) + gap
		if room < 0 {
			return history[i+1:]
		}
	}
	return history
}

// Window quotes the most recent messages that fit, and says so if earlier ones are left out.
func Window(history []run.Message) string {
	kept := Fit(history)
	entries := []string{when(len(kept) < len(history), omitted)}
	for _, message := range kept {
		entries = append(entries, entry(message))
	}
	return join(entries...)
}

// entry quotes a message in half of the window at most, so that a huge one cannot push out all the others.
func entry(message run.Message) string { return Quote(message, WindowCharacters/2) }

// Quote wraps a message in tags that name its author, and shortens its text to limit characters. A closing tag in
// the text is escaped, so that the text cannot pose as someone else's words or as a section of the prompt.
func Quote(message run.Message, limit int) string {
	text := shorten(strings.ReplaceAll(message.Text, "</message", `<\/message`), limit)
	for _, attachment := range message.Attachments {
		text += "\n[Attached: " + attachment.Path() + "]"
	}
	return fmt.Sprintf("<message number=\"%d\" author=%q>\n%s\n</message>", message.Seq, author(message), text)
}

func author(message run.Message) string {
	return run.Headline(message.Author, 100) + when(message.FromAgent, " (agent)")
}

// shorten cuts the middle out of a text that is longer than limit characters.
func shorten(text string, limit int) string {
	const cut = "\n[… cut …]\n"
	if utf8.RuneCountInString(text) <= limit {
		return text
	}
	runes := []rune(text)
	keep := (limit - len(cut)) / 2
	return string(runes[:keep]) + cut + string(runes[len(runes)-keep:])
}
