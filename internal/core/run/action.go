package run

import (
	"cmp"
	"slices"
	"strings"
)

// ActionKind is what a tool call does, whatever its agent calls the tool.
type ActionKind string

// The kinds of action.
const (
	ActionShell ActionKind = "shell"
	ActionRead  ActionKind = "read"
	ActionWrite ActionKind = "write"
	ActionFetch ActionKind = "fetch"
	// ActionServer is a call to one of the gateway's own tools.
	ActionServer ActionKind = "server"
	ActionOther  ActionKind = "other"
)

// Action is a tool call in the terms that the policy judges.
type Action struct {
	Kind ActionKind `json:"kind"`
	// Tool is the tool's name; for ActionServer, without the agent's MCP prefix.
	Tool    string `json:"tool"`
	Command string `json:"command,omitempty"`
	// Paths are read or written, and Deletes removed. Both are absolute, or relative to the working directory.
	Paths   []string `json:"paths,omitempty"`
	Deletes []string `json:"deletes,omitempty"`
}

// Detail is the command, or the files, of the action.
func (a Action) Detail() string {
	return cmp.Or(a.Command, strings.Join(slices.Concat(a.Paths, a.Deletes), " "))
}

// DeniedAction is a tool call that was not let through.
type DeniedAction struct {
	Tool   string `json:"tool"`
	Detail string `json:"detail,omitempty"`
	Reason string `json:"reason"`
}

// MaxDenied is how many denials each of the two layers adds to a run's log.
const MaxDenied = 50

// Denied records why an action was not let through.
func Denied(a Action, reason string) DeniedAction {
	return DeniedAction{Tool: Headline(a.Tool, 100), Detail: Headline(a.Detail(), 200), Reason: Headline(reason, 400)}
}

// Event reports the denial.
func (d DeniedAction) Event() Event {
	return Debug(CodeGuard, "denied %s %s: %s", d.Tool, d.Detail, d.Reason)
}
