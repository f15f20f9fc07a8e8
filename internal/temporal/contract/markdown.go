package contract

import (
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
)

// summaryLength is the most characters of a workflow's summary, before escaping.
const summaryLength = 140

// Summary shortens a text to one line, and escapes it for the Temporal UI.
func Summary(text string) string { return Markdown(run.Headline(text, summaryLength)) }

// Markdown escapes a text, so that the Temporal UI shows it as it is and finds no links or markup in it.
func Markdown(text string) string {
	var escaped strings.Builder
	for _, character := range text {
		if strings.ContainsRune("\\`*_[]<>#!|~&", character) {
			escaped.WriteByte('\\')
		}
		escaped.WriteRune(character)
	}
	return escaped.String()
}
