package cli

import (
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"
	"unicode"

	"golang.org/x/term"
)

// style is a text style, given as the parameter of the ANSI escape sequence "select graphic rendition".
type style string

const (
	plain  style = ""
	bold   style = "1"
	dim    style = "2"
	red    style = "31"
	green  style = "32"
	yellow style = "33"
	cyan   style = "36"
)

// screen is an output stream that people read. It replaces control characters in all that is written to it, so an
// agent's output cannot send escape sequences to the user's terminal.
type screen struct {
	w      io.Writer
	colour bool
	width  int
	// midLine is true when the last text written did not end with a newline.
	midLine bool
}

func newScreen(w io.Writer, getenv func(string) string) *screen {
	const defaultWidth, minWidth = 120, 40
	s := &screen{w: w, width: defaultWidth}
	fd, ok := terminalFD(w)
	if !ok {
		return s
	}
	s.colour = getenv("NO_COLOR") == "" && getenv("TERM") != "dumb"
	if width, _, err := term.GetSize(fd); err == nil && width >= minWidth {
		s.width = width
	}
	return s
}

// terminalFD returns the file descriptor of a reader or writer, and whether it is a terminal.
func terminalFD[Stream any](stream Stream) (fd int, ok bool) {
	file, isFile := any(stream).(*os.File)
	if !isFile {
		return 0, false
	}
	fd = int(file.Fd())
	return fd, term.IsTerminal(fd)
}

func isTerminal[Stream any](stream Stream) bool {
	_, ok := terminalFD(stream)
	return ok
}

// controlsTerminal reports whether a terminal may act on a character instead of showing it.
func controlsTerminal(r rune) bool {
	return unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)
}

// sanitize drops carriage returns, and replaces all other control characters except newlines and tabs.
func sanitize(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r == '\r':
			return -1
		case r != '\n' && r != '\t' && controlsTerminal(r):
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

// write prints text, and adds no newline.
func (s *screen) write(look style, text string) {
	text = sanitize(text)
	if text == "" {
		return
	}
	s.midLine = !strings.HasSuffix(text, "\n")
	if s.colour && look != plain {
		text = "\x1b[" + string(look) + "m" + text + "\x1b[0m"
	}
	_, _ = io.WriteString(s.w, text)
}

// endLine finishes the current line, if one has been begun.
func (s *screen) endLine() {
	if s.midLine {
		s.write(plain, "\n")
	}
}

// line prints formatted text on a line of its own.
func (s *screen) line(look style, format string, args ...any) {
	s.endLine()
	s.write(look, fmt.Sprintf(format, args...))
	s.write(plain, "\n")
}

// table prints rows in aligned columns. The further lines of a cell stay in that cell's column.
func (s *screen) table(rows [][]string) {
	var text strings.Builder
	columns := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			keepInColumn := strings.NewReplacer("\t", "  ", "\n", "\n"+strings.Repeat("\t", i))
			cells[i] = keepInColumn.Replace(sanitize(cell))
		}
		_, _ = io.WriteString(columns, strings.Join(cells, "\t")+"\n")
	}
	_ = columns.Flush()
	s.write(plain, text.String())
}
