package pull

import (
	"regexp"
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
)

// maxPostBytes bounds the part of a post that an agent wrote. Every forge takes twice as much.
const maxPostBytes = 24 << 10

// Marker returns the hidden line that ends everything which Dispatch posts. It is the same for the same parts,
// so a step that is repeated can see that it has posted before.
func Marker(parts ...string) string { return "<!-- dispatch:" + run.DerivedID(parts...) + " -->" }

var endsWithMarker = regexp.MustCompile(`(^|\n)<!-- dispatch:[\w-]+ -->\s*$`)

// IsOurs reports whether Dispatch posted a text. The author cannot tell that, since a token may be a person's own.
func IsOurs(text string) bool { return endsWithMarker.MatchString(text) }

// defuser breaks up, with a space of no width, what a forge would act on: HTML, a mention, and an image, whose address it would fetch.
var defuser = strings.NewReplacer("<", "<\u200b", "@", "@\u200b", "![", "!\u200b[")

// Defuse makes an agent's text safe to post. It keeps its Markdown, but cannot hide or forge anything, or notify anybody.
func Defuse(text string) string {
	return defuser.Replace(run.Clip(strings.TrimSpace(run.Readable(text)), maxPostBytes))
}

// Blockquote sets an agent's text apart from what the server says. A code block that it leaves open ends with the quotation.
func Blockquote(text string) string {
	return "> " + strings.NewReplacer("\r\n", "\n> ", "\r", "\n> ", "\n", "\n> ").Replace(Defuse(text))
}

var backticks = regexp.MustCompile("`+")

// fence returns a run of backticks that is longer than any in the text.
func fence(text string, atLeast int) string {
	for _, found := range backticks.FindAllString(text, -1) {
		atLeast = max(atLeast, len(found)+1)
	}
	return strings.Repeat("`", atLeast)
}

// Fenced puts somebody's text in a code block, which it cannot end. No command or mention in it counts.
func Fenced(text string, limit int) string {
	text = run.Clip(strings.TrimSpace(strings.ReplaceAll(run.Readable(text), "\r\n", "\n")), limit)
	marks := fence(text, 3)
	return marks + "\n" + text + "\n" + marks
}

// Code puts the start of somebody's text in a code span, which it cannot end.
func Code(text string, limit int) string {
	text = run.Headline(text, limit)
	marks := fence(text, 1)
	if len(marks) > 1 || text == "" {
		text = " " + text + " "
	}
	return marks + text + marks
}
