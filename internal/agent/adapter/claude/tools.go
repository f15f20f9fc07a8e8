package claude

import (
	"encoding/json"
	"path/filepath"
	"strings"

	"github.com/dispatch/dispatch/internal/agent/adapter"
	"github.com/dispatch/dispatch/internal/core/run"
)

const mcpPrefix = "mcp__" + mcpServer + "__"

const (
	agentTool = "Agent"
	skillTool = "Skill"
)

// tools lists the built-in tools that the CLI is allowed. Its others, such as plan mode, questions and timers,
// would bypass the driver, and its web search would bypass the allow-list.
var tools = []struct {
	name string
	kind run.ActionKind
	// subject is the argument that holds the command, the URL or the path.
	subject string
}{
	{"Bash", run.ActionShell, "command"},
	{"Read", run.ActionRead, "file_path"},
	{"Glob", run.ActionRead, "path"},
	{"Grep", run.ActionRead, "path"},
	{"Write", run.ActionWrite, "file_path"},
	{"Edit", run.ActionWrite, "file_path"},
	{"NotebookEdit", run.ActionWrite, "notebook_path"},
	{"WebFetch", run.ActionFetch, "url"},
	{agentTool, run.ActionOther, ""},
	{skillTool, run.ActionOther, ""},
}

// ToolNames returns the built-in tools that Claude Code may use in a run.
func ToolNames(launch adapter.Launch) []string {
	var names []string
	for _, tool := range tools {
		if tool.kind == run.ActionWrite && launch.ReadOnly {
			continue
		}
		if tool.kind == run.ActionShell && launch.NoShell {
			continue
		}
		if tool.name == skillTool && len(launch.Setup.Skills) == 0 {
			continue
		}
		names = append(names, tool.name)
	}
	return names
}

// action describes a tool call in the terms that the policy judges. A path that starts with ~ is resolved against home.
func action(name string, input json.RawMessage, home string) run.Action {
	if bare, ok := strings.CutPrefix(name, mcpPrefix); ok {
		return run.Action{Kind: run.ActionServer, Tool: bare}
	}
	if _, _, isMCP := run.SplitMCPTool(name); isMCP {
		return run.Action{Kind: run.ActionMCP, Tool: name}
	}
	for _, tool := range tools {
		if tool.name != name || tool.subject == "" {
			continue
		}
		subject := argument[string](input, tool.subject)
		if tool.kind == run.ActionShell || tool.kind == run.ActionFetch {
			return run.Action{Kind: tool.kind, Tool: name, Command: subject}
		}
		if subject == "~" || strings.HasPrefix(subject, "~/") {
			subject = filepath.Join(home, subject[1:])
		}
		return run.Action{Kind: tool.kind, Tool: name, Paths: []string{filepath.Clean(subject)}}
	}
	return run.Action{Kind: run.ActionOther, Tool: name}
}

// callEvent builds the toolCall event. It includes the timeout of a shell command, which the driver's watchdog allows for.
func callEvent(id, name string, input json.RawMessage) run.Event {
	event := run.Event{Type: run.EventToolCall, ID: id, Name: strings.TrimPrefix(name, mcpPrefix), Arguments: input}
	if name == "Bash" {
		if millis, err := argument[json.Number](input, "timeout").Float64(); err == nil && millis > 0 {
			event.TimeoutMillis = int64(min(millis, float64(maxShellTimeout.Milliseconds())))
		}
	}
	return event
}

// argument returns one argument of a call, or the zero value. It matches the key's case exactly, as the CLI
// does. Decoding into a struct ignores case, and would let a "Command" hide the "command" that really runs.
func argument[T any](input json.RawMessage, key string) T {
	var zero T
	var all map[string]json.RawMessage
	if err := json.Unmarshal(input, &all); err != nil {
		return zero
	}
	var value T
	if err := json.Unmarshal(all[key], &value); err != nil {
		return zero
	}
	return value
}
