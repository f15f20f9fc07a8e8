package acp

import (
	"encoding/json"
	"path"
	"slices"

	sdk "github.com/coder/acp-go-sdk"

	"github.com/dispatch/dispatch/internal/core/policy"
	"github.com/dispatch/dispatch/internal/core/run"
)

// input holds the fields of a call's rawInput that mean the same to all agents.
type input struct {
	command       commandLine
	workdir, cwd  string
	timeoutMillis float64
	// path has one element for each key under which agents give a path.
	path [4]string
	// changes is a patch in Codex's form, by path. files is a patch in OpenCode's form.
	changes map[string]change
	files   []change
	// server, tool and arguments describe an MCP call in Codex's form.
	server, tool string
	arguments    json.RawMessage
}

// read merges a rawInput into in. It matches the case of keys exactly, as the agents do.
// Struct tags ignore case, so a "Command" could hide the real "command" from the policy.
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

// change is one file of a patch. A move gives its destination under either of two spellings.
type change struct {
	Type      string `json:"type"`
	Path      string `json:"filePath"`
	SnakeMove string `json:"move_path"`
	CamelMove string `json:"movePath"`
}

// shownArguments returns the arguments for the toolCall event. Two calls must get equal arguments
// exactly if they do the same thing, because the driver compares them to detect an agent in a loop.
func (d *description) shownArguments(action run.Action) json.RawMessage {
	var envelope struct {
		CallID  string          `json:"call_id"`
		Changes json.RawMessage `json:"changes"`
	}
	readLoosely(d.arguments, &envelope)
	// Codex sends its own record of the call, whose IDs and times differ even between equal calls.
	wrapped := envelope.CallID != ""

	var shown struct {
		Command   string                     `json:"command,omitempty"`
		Changes   json.RawMessage            `json:"changes,omitempty"`
		Title     string                     `json:"title,omitempty"`
		Locations []sdk.ToolCallLocation     `json:"locations,omitempty"`
		Diffs     []*sdk.ToolCallContentDiff `json:"diffs,omitempty"`
	}
	emptyInput := d.hasInput && d.arguments == nil && action.Command == "" && len(d.locations) == 0 && len(d.diffs) == 0
	switch {
	case d.wrapsMCP() && d.input.arguments != nil:
		return d.input.arguments
	case d.wrapsMCP() || emptyInput:
		// The tool takes no arguments.
	case d.arguments != nil && !wrapped:
		return d.arguments
	case action.Command != "":
		shown.Command = action.Command
	case envelope.Changes != nil:
		shown.Changes = envelope.Changes
	default:
		shown.Title = d.title
		shown.Locations = d.locations
		shown.Diffs = d.diffs
	}
	return encode(shown)
}

// timeoutMillis returns how long a shell command declared that it may take.
func (d *description) timeoutMillis(action run.Action) int64 {
	if action.Kind != run.ActionShell {
		return 0
	}
	return int64(min(max(d.input.timeoutMillis, 0), longTimeoutMillis))
}

// commandLine is a shell command. Agents give it either as a string or as an array of arguments.
type commandLine string

var shells = []string{"sh", "bash", "zsh", "dash"}

// UnmarshalJSON reads a string or an array, and unwraps an array of the form sh -c COMMAND.
// It ignores any other shape, so that the rest of the input is still read.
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
