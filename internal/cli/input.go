package cli

import "github.com/dispatch/dispatch/internal/core/run"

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
