package cli

import (
	"io"
	"strings"

	"github.com/dispatch/dispatch/internal/run"
)

// text is the words of a message, or standard input for "-".
func (a *app) text(args []string) (string, error) {
	if len(args) != 1 || args[0] != "-" {
		return strings.Join(args, " "), nil
	}
	data, err := io.ReadAll(io.LimitReader(a.In, 2*run.MaxPromptBytes))
	return strings.TrimPrefix(string(data), utf8BOM), err
}

const utf8BOM = "\uFEFF"

// duration is a flag for a run.Duration.
type duration struct{ *run.Duration }

func (d duration) Set(text string) error { return d.UnmarshalText([]byte(text)) }
func (duration) Type() string            { return "duration" }

func (d duration) String() string {
	if *d.Duration == 0 {
		return ""
	}
	return d.Duration.String()
}
