package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/dispatch/dispatch/internal/cli/termtext"
	"github.com/dispatch/dispatch/internal/core/run"
)

// newJSONEncoder returns an encoder whose output is safe to show on a terminal. It escapes control characters even
// when w is a pipe, since the pipe may end at a terminal.
func newJSONEncoder(w io.Writer) *json.Encoder {
	encoder := json.NewEncoder(controlEscaper{w})
	encoder.SetEscapeHTML(false)
	return encoder
}

// printJSON prints a value to stdout as indented JSON.
func printJSON[T any](a *app, value T) error {
	encoder := newJSONEncoder(a.Out)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

// jsonLines returns a function that writes each event to w as one line of JSON.
func jsonLines(w io.Writer) func(run.Event) {
	encoder := newJSONEncoder(w)
	return func(event run.Event) { _ = encoder.Encode(event) }
}

// controlEscaper escapes the control characters that encoding/json leaves as they are: DEL, the C1 range such as
// U+009B, and those that change the direction of text. They occur only inside JSON strings, so escaping them does not
// change the value. Each Write must be a whole JSON value, as those of a json.Encoder are.
type controlEscaper struct{ w io.Writer }

func (e controlEscaper) Write(encoded []byte) (int, error) {
	escaped := make([]byte, 0, len(encoded))
	for _, r := range string(encoded) { // A byte that is not UTF-8 becomes U+FFFD.
		if r != '\n' && termtext.IsControl(r) {
			escaped = fmt.Appendf(escaped, `\u%04x`, r)
		} else {
			escaped = utf8.AppendRune(escaped, r)
		}
	}
	if _, err := e.w.Write(escaped); err != nil {
		return 0, err
	}
	return len(encoded), nil
}
