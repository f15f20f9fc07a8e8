// Package termtext makes text safe for a terminal, and styles, measures and wraps it.
package termtext

import (
	"strings"
	"unicode"

	"github.com/charmbracelet/x/ansi"
)

// Style is a text style, given as the parameters of the ANSI escape sequence "select graphic rendition".
type Style string

// The styles. They use only the eight basic colours, which follow the user's theme.
const (
	Plain     Style = ""
	Bold      Style = "1"
	Dim       Style = "2"
	Italic    Style = "3"
	Underline Style = "4"
	Reverse   Style = "7"
	Struck    Style = "9"
	Red       Style = "31"
	Green     Style = "32"
	Yellow    Style = "33"
	Cyan      Style = "36"
)

// With returns a style that combines both.
func (s Style) With(other Style) Style {
	return Style(strings.Trim(string(s)+";"+string(other), ";"))
}

// Painter styles text if it is true, as for a terminal that shows colours.
type Painter bool

// Paint sanitizes text and styles each of its lines by itself, so that no style outlasts its line.
func (colour Painter) Paint(look Style, text string) string {
	text = Sanitize(text)
	if !colour || look == Plain {
		return text
	}
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		if line != "" {
			lines[i] = "\x1b[" + string(look) + "m" + line + "\x1b[0m"
		}
	}
	return strings.Join(lines, "\n")
}

// IsControl reports whether a terminal may act on a character instead of showing it.
func IsControl(r rune) bool {
	return unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)
}

// Sanitize drops carriage returns, and replaces all other control characters except newlines and tabs.
func Sanitize(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r == '\r':
			return -1
		case r != '\n' && r != '\t' && IsControl(r):
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

// ExpandTabs replaces each tab with spaces, so that the text can be measured.
func ExpandTabs(text string) string { return strings.ReplaceAll(text, "\t", "    ") }

// Width returns how many columns a line takes. Styles take none, and some characters two.
func Width(line string) int { return ansi.StringWidth(line) }

// Cut shortens a line to a width, with an ellipsis.
func Cut(line string, width int) string { return ansi.Truncate(ExpandTabs(line), width, "…") }

// Pad fills a line with spaces up to a width.
func Pad(line string, width int) string {
	return line + strings.Repeat(" ", max(0, width-Width(line)))
}

// Wrap breaks text into lines of at most width columns, at spaces only. So a flag is never split at its hyphens, and a
// word that is too long, such as a URL, sticks out and can still be copied. A command in backquotes stays whole if it fits a line.
func Wrap(text string, width int) []string {
	var lines []string
	for paragraph := range strings.SplitSeq(ExpandTabs(text), "\n") {
		var line strings.Builder
		used := 0
		for i, word := range wordsOf(paragraph, width) {
			needed := Width(word)
			switch {
			case i == 0:
			case used+1+needed > width && used > 0:
				lines = append(lines, line.String())
				line.Reset()
				used = 0
			default:
				line.WriteByte(' ')
				used++
			}
			line.WriteString(word)
			used += needed
		}
		lines = append(lines, line.String())
	}
	return lines
}

// wordsOf splits a line at its spaces, except for those between backquotes in a span of at most width columns.
func wordsOf(line string, width int) []string {
	var words []string
	parts := strings.Split(line, " ")
	for i := 0; i < len(parts); i++ {
		word := parts[i]
		span := word
		for j := i + 1; j < len(parts) && strings.Count(span, "`")%2 == 1 && Width(span) <= width; j++ {
			span += " " + parts[j]
			if strings.Count(span, "`")%2 == 0 && Width(span) <= width {
				word = span
				i = j
			}
		}
		words = append(words, word)
	}
	return words
}

// Fit is Wrap that also breaks the words which are too long.
func Fit(text string, width int) []string {
	return strings.Split(ansi.Hardwrap(strings.Join(Wrap(text, width), "\n"), width, true), "\n")
}

// Last returns at most the last n lines.
func Last(lines []string, n int) []string { return lines[len(lines)-max(0, min(n, len(lines))):] }
