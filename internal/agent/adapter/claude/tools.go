package claude

import (
	"encoding/json"
	"path/filepath"
	"strings"

	"github.com/dispatch/dispatch/internal/agent/adapter"
	"github.com/dispatch/dispatch/internal/core/run"
)

const mcpPrefix = "mcp__" + mcpServer + "__"

// tools are the only ones of its own that the CLI gets. The rest, such as its
// subagents, plan mode, questions, web access and timers, would go around the driver.
var tools = []struct {
	name string
	kind run.ActionKind
	// subject is the argument that holds the command or the path.
	subject string
}{
	{"Bash", run.ActionShell, "command"},
	{"Read", run.ActionRead, "file_path"},
	{"Glob", run.ActionRead, "path"},
	{"Grep", run.ActionRead, "path"},
	{"Write", run.ActionWrite, "file_path"},
	{"Edit", run.ActionWrite, "file_path"},
	{"NotebookEdit", run.ActionWrite, "notebook_path"},
}

// ToolNames lists the tools of its own that Claude Code gets in a run.
func ToolNames(launch adapter.Launch) []string {
	var names []string
	for _, tool := range tools {
		withheld := tool.kind == run.ActionWrite && launch.ReadOnly || tool.kind == run.ActionShell && launch.NoShell
		if !withheld {
			names = append(names, tool.name)
		}
	}
	return names
}

// action says what a call does.
func action(name string, input json.RawMessage, home string) run.Action {
	if bare, ok := strings.CutPrefix(name, mcpPrefix); ok {
		return run.Action{Kind: run.ActionServer, Tool: bare}
	}
	for _, tool := range tools {
		if tool.name != name {
			continue
		}
		subject := argument[string](input, tool.subject)
		if tool.kind == run.ActionShell {
			return run.Action{Kind: tool.kind, Tool: name, Command: subject}
		}
		if subject == "~" || strings.HasPrefix(subject, "~/") {
			subject = filepath.Join(home, subject[1:])
		}
		return run.Action{Kind: tool.kind, Tool: name, Paths: []string{filepath.Clean(subject)}}
	}
	return run.Action{Kind: run.ActionOther, Tool: name}
}

func callEvent(id, name string, input json.RawMessage) run.Event {
	event := run.Event{Type: run.EventToolCall, ID: id, Name: strings.TrimPrefix(name, mcpPrefix), Arguments: input}
	if name == "Bash" {
		if millis, err := argument[json.Number](input, "timeout").Float64(); err == nil && millis > 0 {
			event.TimeoutMillis = int64(min(millis, float64(maxShellTimeout.Milliseconds())))
		}
	}
	return event
}

// argument returns one argument of a call, or zero. It matches the key exactly, as the CLI
// does: decoding into a struct would let a "Command" hide the "command" that really runs.
func argument[T any](input json.RawMessage, key string) T {
	var all map[string]json.RawMessage
	var value, zero T
	if json.Unmarshal(input, &all) != nil || json.Unmarshal(all[key], &value) != nil {
		return zero
	}
	return value
}
