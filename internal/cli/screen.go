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

// style is the parameter of a terminal's "select graphic rendition".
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

// screen is a stream for people. All that goes through it stays text: no escape sequence of an agent's reaches the terminal.
type screen struct {
	w       io.Writer
	colour  bool
	width   int
	midLine bool
}

func newScreen(w io.Writer, getenv func(string) string) *screen {
	s := &screen{w: w, width: 120}
	if fd, ok := terminal(w); ok {
		s.colour = getenv("NO_COLOR") == "" && getenv("TERM") != "dumb"
		if width, _, err := term.GetSize(fd); err == nil && width >= 40 {
			s.width = width
		}
	}
	return s
}

func terminal[Stream any](stream Stream) (fd int, ok bool) {
	if file, is := any(stream).(*os.File); is {
		return int(file.Fd()), term.IsTerminal(int(file.Fd()))
	}
	return 0, false
}

// controlsTerminal reports whether a terminal may act on a character instead of showing it.
func controlsTerminal(r rune) bool {
	return unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)
}

func harmless(text string) string {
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

func (s *screen) write(look style, text string) {
	if text = harmless(text); text == "" {
		return
	}
	s.midLine = !strings.HasSuffix(text, "\n")
	if s.colour && look != plain {
		text = "\x1b[" + string(look) + "m" + text + "\x1b[0m"
	}
	_, _ = io.WriteString(s.w, text)
}

func (s *screen) endLine() {
	if s.midLine {
		s.write(plain, "\n")
	}
}

func (s *screen) line(look style, format string, args ...any) {
	s.endLine()
	s.write(look, fmt.Sprintf(format, args...))
	s.write(plain, "\n")
}

// table aligns rows. A cell of several lines goes on below itself.
func (s *screen) table(rows [][]string) {
	var text strings.Builder
	w := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i, cell := range row {
			row[i] = strings.NewReplacer("\t", "  ", "\n", "\n"+strings.Repeat("\t", i)).Replace(harmless(cell))
		}
		_, _ = io.WriteString(w, strings.Join(row, "\t")+"\n")
	}
	_ = w.Flush()
	s.write(plain, text.String())
}
