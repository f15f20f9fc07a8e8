package live

import (
	"strings"
	"unicode"

	"github.com/charmbracelet/x/ansi"

	"github.com/dispatch/dispatch/internal/cli/termtext"
)

// buffer is the text that is being edited, split at the cursor.
type buffer struct{ before, after string }

func (b *buffer) String() string { return b.before + b.after }

func (b *buffer) empty() bool { return b.before == "" && b.after == "" }

// set replaces the text, and puts the cursor at its end.
func (b *buffer) set(text string) { *b = buffer{before: text} }

// A motion returns where it takes the cursor, as an offset in bytes from where that is.
type motion func(*buffer) int

func (b *buffer) move(to motion) {
	text := b.String()
	at := len(b.before) + to(b)
	*b = buffer{text[:at], text[at:]}
}

// remove deletes the text between the cursor and where a motion would take it, and returns that text.
func (b *buffer) remove(to motion) (removed string) {
	offset := to(b)
	if offset < 0 {
		at := len(b.before) + offset
		removed = b.before[at:]
		b.before = b.before[:at]
		return removed
	}
	removed = b.after[:offset]
	b.after = b.after[offset:]
	return removed
}

// firstCharacter returns what a person sees as the first character of a text, which may be several runes.
func firstCharacter(text string) string {
	if text == "" {
		return ""
	}
	character, _ := ansi.FirstGraphemeCluster(text, ansi.GraphemeWidth)
	return character
}

func nextCharacter(b *buffer) int { return len(firstCharacter(b.after)) }

func previousCharacter(b *buffer) int {
	line := b.before[len(b.before)+lineStart(b):]
	if line == "" {
		return -min(1, len(b.before))
	}
	for {
		size := len(firstCharacter(line))
		if size == len(line) {
			return -size
		}
		line = line[size:]
	}
}

func lineStart(b *buffer) int { return strings.LastIndexByte(b.before, '\n') + 1 - len(b.before) }

func lineEnd(b *buffer) int {
	line, _, _ := strings.Cut(b.after, "\n")
	return len(line)
}

func inWord(r rune) bool { return unicode.In(r, unicode.Letter, unicode.Number, unicode.Mark) }

func outsideWord(r rune) bool { return !inWord(r) }

func notSpace(r rune) bool { return !unicode.IsSpace(r) }

func wordStart(b *buffer) int {
	return len(strings.TrimRightFunc(strings.TrimRightFunc(b.before, outsideWord), inWord)) - len(b.before)
}

func wordEnd(b *buffer) int {
	return len(b.after) - len(strings.TrimLeftFunc(strings.TrimLeftFunc(b.after, outsideWord), inWord))
}

// fieldStart goes back to the last white space before a word, as Ctrl-W does in a shell.
func fieldStart(b *buffer) int {
	return len(strings.TrimRightFunc(strings.TrimRightFunc(b.before, unicode.IsSpace), notSpace)) - len(b.before)
}

// lineAbove goes to the same column of the line above. It stays where it is on the first line.
func lineAbove(b *buffer) int {
	start := len(b.before) + lineStart(b)
	if start == 0 {
		return 0
	}
	above := strings.LastIndexByte(b.before[:start-1], '\n') + 1
	return above + b.sameColumnIn(b.before[above:start-1]) - len(b.before)
}

// lineBelow goes to the same column of the line below. It stays where it is on the last line.
func lineBelow(b *buffer) int {
	rest, following, found := strings.Cut(b.after, "\n")
	if !found {
		return 0
	}
	below, _, _ := strings.Cut(following, "\n")
	return len(rest) + 1 + b.sameColumnIn(below)
}

// sameColumnIn returns the offset in another line that is in the cursor's column, or that line's end.
func (b *buffer) sameColumnIn(line string) int {
	columns := termtext.Width(shown(b.before[len(b.before)+lineStart(b):]))
	offset := 0
	for offset < len(line) && columns > 0 {
		character := firstCharacter(line[offset:])
		offset += len(character)
		columns -= termtext.Width(shown(character))
	}
	return offset
}

// shown returns typed text as it is drawn.
func shown(text string) string { return termtext.ExpandTabs(termtext.Sanitize(text)) }

// layout returns the rows of at most width columns around the cursor, and where the cursor is among them.
func (b *buffer) layout(width, maxRows int) (rows []string, cursorRow, cursorColumn int) {
	// Only the lines that can be seen are laid out, since a paste may have many thousands.
	above := termtext.Last(strings.Split(b.before, "\n"), maxRows)
	below := strings.SplitN(b.after, "\n", maxRows+1)
	below = below[:min(len(below), maxRows)]

	rows = []string{""}
	column := 0
	place := func(text string) {
		for text != "" {
			character := firstCharacter(text)
			text = text[len(character):]
			needed := termtext.Width(character)
			if character == "\n" || column+needed > width {
				rows = append(rows, "")
				column = 0
			}
			if character != "\n" {
				rows[len(rows)-1] += character
				column += needed
			}
		}
	}
	place(shown(strings.Join(above, "\n")))
	cursorRow = len(rows) - 1
	cursorColumn = column
	place(shown(strings.Join(below, "\n")))
	if cursorColumn == width && lineEnd(b) > 0 {
		cursorRow++
		cursorColumn = 0
	}

	first := max(0, min(cursorRow-maxRows/2, len(rows)-maxRows))
	return rows[first:min(len(rows), first+maxRows)], cursorRow - first, cursorColumn
}
