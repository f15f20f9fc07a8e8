package acp

import (
	"encoding/json"
	"path"
	"slices"

	sdk "github.com/coder/acp-go-sdk"

	"github.com/dispatch/dispatch/internal/core/policy"
	"github.com/dispatch/dispatch/internal/core/run"
)

// input is the fields of rawInput that have a common meaning.
type input struct {
	command       commandLine
	workdir, cwd  string
	timeoutMillis float64
	// path has a place for each spelling.
	path [4]string
	// changes is a patch of Codex, by path, and files one of OpenCode.
	changes map[string]change
	files   []change
	// server, tool and arguments are an MCP call of Codex.
	server, tool string
	arguments    json.RawMessage
}

// read matches keys exactly, as agents do. With struct tags, "Command" could hide "command" from the policy.
func (in *input) read(raw json.RawMessage) {
	var given map[string]json.RawMessage
	readLoosely(raw, &given)
	for _, field := range []struct {
		key   string
		value any
	}{
		{"cmd", &in.command}, {"command", &in.command}, {"workdir", &in.workdir}, {"cwd", &in.cwd}, {"timeout", &in.timeoutMillis},
		{"path", &in.path[0]}, {"file_path", &in.path[1]}, {"filePath", &in.path[2]}, {"notebook_path", &in.path[3]},
		{"changes", &in.changes}, {"files", &in.files},
		{"server", &in.server}, {"tool", &in.tool}, {"arguments", &in.arguments},
	} {
		if value, found := given[field.key]; found {
			readLoosely(value, field.value)
		}
	}
}

type change struct {
	Type      string `json:"type"`
	Path      string `json:"filePath"`
	SnakeMove string `json:"move_path"`
	CamelMove string `json:"movePath"`
}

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
	case d.wrapsMCP() && d.input.arguments != nil:
		return d.input.arguments
	case d.wrapsMCP() || d.arguments == nil && d.hasInput && action.Command == "" && len(d.locations)+len(d.diffs) == 0:
		// The tool takes no arguments.
	case d.arguments != nil && !wrapped:
		return d.arguments
	case action.Command != "":
		shown.Command = action.Command
	case envelope.Changes != nil:
		shown.Changes = envelope.Changes
	default:
		shown.Title, shown.Locations, shown.Diffs = d.title, d.locations, d.diffs
	}
	return encode(shown)
}

// timeoutMillis returns how long a shell command declared that it may take.
func (d *description) timeoutMillis(action run.Action) int64 {
	if action.Kind != run.ActionShell {
		return 0
	}
	return int64(min(max(d.input.timeoutMillis, 0), patienceMillis))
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
		*c = commandLine(policy.Quote(argv...))
	}
	return nil
}
