package cli

import (
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"

	"golang.org/x/term"

	"github.com/dispatch/dispatch/internal/cli/termtext"
)

type style = termtext.Style

const (
	plain  = termtext.Plain
	bold   = termtext.Bold
	dim    = termtext.Dim
	red    = termtext.Red
	green  = termtext.Green
	yellow = termtext.Yellow
	cyan   = termtext.Cyan
)

// screen is an output stream that people read. It replaces control characters in all that is written to it, so an
// agent's output cannot send escape sequences to the user's terminal.
type screen struct {
	w      io.Writer
	colour bool
	width  int
	// terminal is set if the stream ends at a terminal, whose file descriptor is then fd.
	terminal bool
	fd       int
	// wraps is set if line breaks long text between words, and does not leave that to the terminal.
	wraps bool
	// midLine is true when the last text written did not end with a newline.
	midLine bool
}

func newScreen(w io.Writer, getenv func(string) string) *screen {
	const defaultWidth = 120
	s := &screen{w: w, width: defaultWidth}
	s.fd, s.terminal = terminalFD(w)
	s.colour = s.terminal && getenv("NO_COLOR") == "" && getenv("TERM") != "dumb"
	s.refreshWidth()
	return s
}

// size returns the terminal's present size, or the usual one if it does not tell.
func (s *screen) size() (width, height int) {
	width, height, err := term.GetSize(s.fd)
	if err != nil || width == 0 || height == 0 {
		return 80, 24
	}
	return width, height
}

// refreshWidth follows a change of the terminal's size.
func (s *screen) refreshWidth() {
	const minWidth = 30
	if s.terminal {
		width, _ := s.size()
		s.width = max(width, minWidth)
	}
}

// redirect sends what is written from now on to w, which ends at the same place.
func (s *screen) redirect(w io.Writer) {
	s.endLine()
	s.w = w
}

// hasCapableTerminal reports whether the terminal, if there is one, can move its cursor.
func hasCapableTerminal(getenv func(string) string) bool {
	// A Windows console sets no TERM.
	return getenv("TERM") != "dumb" && (getenv("TERM") != "" || runtime.GOOS == "windows")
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

// sanitize drops carriage returns, and replaces all other control characters except newlines and tabs.
func sanitize(text string) string { return termtext.Sanitize(text) }

// paint returns text as write would print it.
func (s *screen) paint(look style, text string) string {
	return termtext.Painter(s.colour).Paint(look, text)
}

// write prints text, and adds no newline.
func (s *screen) write(look style, text string) {
	text = s.paint(look, text)
	if text == "" {
		return
	}
	s.midLine = !strings.HasSuffix(text, "\n")
	_, _ = io.WriteString(s.w, text)
}

// styledLines prints lines as they are. All text in them must have gone through paint or sanitize.
func (s *screen) styledLines(lines []string) {
	s.endLine()
	_, _ = io.WriteString(s.w, strings.Join(lines, "\n")+"\n")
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
	text := fmt.Sprintf(format, args...)
	if s.wraps {
		text = strings.Join(termtext.Wrap(sanitize(text), s.width), "\n")
	}
	s.write(look, text+"\n")
}

// table prints rows in aligned columns. The further lines of a cell stay in that cell's column. On a terminal, cells are wrapped to fit.
func (s *screen) table(rows [][]string) {
	limit := 0
	if s.terminal {
		limit = s.width
	}
	if len(rows) > 0 {
		s.styledLines(termtext.Table(sanitizeCells(rows), limit))
	}
}

// list prints a header and a line for each further row. On a terminal it is cut to fit, except for the first keyColumns.
func (s *screen) list(rows [][]string, keyColumns int) {
	if !s.terminal {
		s.table(rows)
		return
	}
	s.styledLines(termtext.List(sanitizeCells(rows), s.width, keyColumns))
}

func sanitizeCells(rows [][]string) [][]string {
	clean := make([][]string, len(rows))
	for i, row := range rows {
		for _, cell := range row {
			clean[i] = append(clean[i], sanitize(cell))
		}
	}
	return clean
}
