package acp

import (
	"encoding/json"
	"path"
	"regexp"
	"slices"
	"strings"

	sdk "github.com/coder/acp-go-sdk"

	"github.com/dispatch/dispatch/internal/run"
)

// shownArguments returns the arguments for the toolCall event. Equal calls get
// equal arguments and others do not, since the doom-loop guard compares them.
func (d *description) shownArguments(action run.Action) json.RawMessage {
	var envelope struct {
		CallID  string          `json:"call_id"`
		Changes json.RawMessage `json:"changes"`
	}
	readLoosely(d.arguments, &envelope)
	// Codex sends its own record of the call, with ids and times.
	wrapped := envelope.CallID != ""

	var shown struct {
		Command   string                     `json:"command,omitempty"`
		Changes   json.RawMessage            `json:"changes,omitempty"`
		Title     string                     `json:"title,omitempty"`
		Locations []sdk.ToolCallLocation     `json:"locations,omitempty"`
		Diffs     []*sdk.ToolCallContentDiff `json:"diffs,omitempty"`
	}
	switch {
	case d.input.Server != "" && d.input.Arguments != nil && d.name == "":
		return d.input.Arguments
	case d.arguments != nil && !wrapped:
		return d.arguments
	case action.Command != "":
		shown.Command = action.Command
	case envelope.Changes != nil:
		shown.Changes = envelope.Changes
	case d.title != d.name && !strings.HasSuffix(d.title, action.Tool):
		shown.Title = d.title
		fallthrough
	default:
		shown.Locations, shown.Diffs = d.locations, d.diffs
	}
	return encode(shown)
}

// timeoutMillis returns how long a shell command declared that it may take.
func (d *description) timeoutMillis(action run.Action) int64 {
	if action.Kind != run.ActionShell {
		return 0
	}
	return int64(min(max(d.input.Timeout, 0), patienceMillis))
}

// commandLine is shell text, which an agent gives as such or as an argument vector.
type commandLine string

var shells = []string{"sh", "bash", "zsh", "dash"}

// UnmarshalJSON ignores any other shape, so that the rest of the input is still read.
func (c *commandLine) UnmarshalJSON(data []byte) error {
	var argv []string
	readLoosely(data, (*string)(c))
	readLoosely(data, &argv)
	switch {
	case len(argv) == 3 && slices.Contains(shells, path.Base(argv[0])) && (argv[1] == "-c" || argv[1] == "-lc"):
		*c = commandLine(argv[2])
	case len(argv) > 0:
		for i, word := range argv {
			argv[i] = shellWord(word)
		}
		*c = commandLine(strings.Join(argv, " "))
	}
	return nil
}

var plainWord = regexp.MustCompile(`^[\w@%+:,./-]+$`)

func shellWord(word string) string {
	if plainWord.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
