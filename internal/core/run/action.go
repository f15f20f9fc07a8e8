package run

import (
	"slices"
	"strings"
)

// ActionKind is what a tool call does. Agents have different names for the same kind of tool.
type ActionKind string

// The kinds of action.
const (
	ActionShell ActionKind = "shell"
	ActionRead  ActionKind = "read"
	ActionWrite ActionKind = "write"
	ActionFetch ActionKind = "fetch"
	// ActionServer is a call to one of the gateway's own tools.
	ActionServer ActionKind = "server"
	// ActionMCP is a call to a tool of another MCP server. Its Tool has the form mcp__SERVER__TOOL.
	ActionMCP   ActionKind = "mcp"
	ActionOther ActionKind = "other"
)

// Action describes a tool call in the form that the policy judges, which is the same for every adapter.
type Action struct {
	Kind ActionKind `json:"kind"`
	// Tool is the tool's name. For ActionServer it lacks the prefix that the agent puts before MCP tools.
	Tool    string `json:"tool"`
	Command string `json:"command,omitempty"`
	// Paths are the files that are read or written, and Deletes those that are removed.
	// A path is absolute, or relative to the working directory.
	Paths   []string `json:"paths,omitempty"`
	Deletes []string `json:"deletes,omitempty"`
	// Outside is set for an MCP call that may change something outside the sandbox.
	Outside bool `json:"outside,omitempty"`
}

const mcpPrefix = "mcp__"

// MCPTool returns the name by which events and rules know a tool of an MCP server.
func MCPTool(server, tool string) string { return mcpPrefix + server + "__" + tool }

// SplitMCPTool undoes MCPTool. For the name of a whole server, mcp__SERVER, the tool is empty.
func SplitMCPTool(name string) (server, tool string, ok bool) {
	rest, ok := strings.CutPrefix(name, mcpPrefix)
	server, tool, _ = strings.Cut(rest, "__")
	return server, tool, ok && server != ""
}

// Detail returns the action's command or, if it has none, its files.
func (a Action) Detail() string {
	if a.Command != "" {
		return a.Command
	}
	return strings.Join(slices.Concat(a.Paths, a.Deletes), " ")
}

// DeniedAction is a tool call that the policy, or a person, did not allow.
type DeniedAction struct {
	Tool   string `json:"tool"`
	Detail string `json:"detail,omitempty"`
	Reason string `json:"reason"`
}

// MaxDenied is how many denied actions the driver adds to a run's log at most. The gateway may add as many again.
const MaxDenied = 50

// Denied describes a denied action for the run's log, with each field cut to one short line.
func Denied(a Action, reason string) DeniedAction {
	return DeniedAction{Tool: Headline(a.Tool, 100), Detail: Headline(a.Detail(), 200), Reason: Headline(reason, 400)}
}

// Event returns the debug event that reports the denial.
func (d DeniedAction) Event() Event {
	return Debug(CodeGuard, "denied %s %s: %s", d.Tool, d.Detail, d.Reason)
}
