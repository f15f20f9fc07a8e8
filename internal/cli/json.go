package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"unicode/utf8"
)

// newJSONEncoder writes JSON that is safe to show on a terminal, wherever it is written: a pipe may well end at one.
func newJSONEncoder(w io.Writer) *json.Encoder {
	encoder := json.NewEncoder(controlEscaper{w})
	encoder.SetEscapeHTML(false)
	return encoder
}

func printJSON[T any](a *app, value T) error {
	encoder := newJSONEncoder(a.Out)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

// controlEscaper escapes the control characters that encoding/json leaves as they are: DEL, C1 such as U+009B, and those that
// reorder text. They occur only inside strings, so the value stays the same. Each Write must be whole JSON, as an Encoder's is.
type controlEscaper struct{ w io.Writer }

func (e controlEscaper) Write(encoded []byte) (int, error) {
	escaped := make([]byte, 0, len(encoded))
	for _, r := range string(encoded) { // a byte that is not UTF-8 comes as U+FFFD
		if r != '\n' && controlsTerminal(r) {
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
