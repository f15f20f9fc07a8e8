// Package policy decides whether a tool call may run, must be approved first, or is denied.
//
// Decide splits an action into parts, such as the commands of a shell line, finds the effect classes
// of each part, and applies the rules to those. The package does no I/O, so it follows no symbolic link
// and opens no script. Its reading of a command line is therefore only a first check: the
// sandbox and the gateway are the real security boundary.
package policy

import (
	"slices"

	"github.com/dispatch/dispatch/internal/core/run"
)

// Effect is the policy's answer.
type Effect string

// The effects, from the most lenient to the strictest.
const (
	Allow  Effect = "allow"
	Prompt Effect = "prompt"
	Deny   Effect = "deny"
)

// strictness ranks the effects, from 0 for Allow. It is negative for an unknown effect.
func (e Effect) strictness() int { return slices.Index([]Effect{Allow, Prompt, Deny}, e) }

// Scope is where a rule was set.
type Scope string

// The scopes, from the least specific to the most. Users cannot set rules in ScopeDefault or ScopeMode, which appear only in decisions.
const (
	ScopeDefault   Scope = "default"
	ScopeWorkspace Scope = "workspace"
	ScopeAgent     Scope = "agent"
	ScopeSpace     Scope = "space"
	ScopeMode      Scope = "mode"
	// ScopeRepo is that of a repo's own rules. They stand beside the others, and can only make a decision stricter.
	ScopeRepo Scope = "repo"
)

func (s Scope) specificity() int {
	return slices.Index([]Scope{ScopeDefault, ScopeWorkspace, ScopeAgent, ScopeSpace, ScopeMode}, s)
}

// Class is a kind of effect that an action has on the world.
type Class string

// The effect classes.
const (
	GitPush   Class = "gitPush"
	PRCreate  Class = "prCreate"
	PRPublish Class = "prPublish"
	// VendorSyncWrite is any other change on a forge or a ticket tracker.
	VendorSyncWrite Class = "vendorSyncWrite"
	// FileWriteOutsideWorktree includes deleting. The scratch folders do not count as outside.
	FileWriteOutsideWorktree Class = "fileWriteOutsideWorktree"
	FileDelete               Class = "fileDelete"
	GitCommit                Class = "gitCommit"
	NetworkEgress            Class = "networkEgress"
	SecretAccess             Class = "secretAccess"
	PackageInstall           Class = "packageInstall"
	// ProcessSpawn is starting a subagent, or a process in the background.
	ProcessSpawn      Class = "processSpawn"
	WorkspaceMutation Class = "workspaceMutation"
	// MCPCall is calling a tool of an MCP server other than Dispatch's own.
	MCPCall Class = "mcpCall"
)

// Classes returns every class, in the order in which they are shown.
func Classes() []Class {
	return []Class{
		GitPush, PRCreate, PRPublish, VendorSyncWrite, FileWriteOutsideWorktree, FileDelete,
		GitCommit, NetworkEgress, SecretAccess, PackageInstall, ProcessSpawn, WorkspaceMutation, MCPCall,
	}
}

// Default returns the class's effect when no rule applies.
func (c Class) Default() Effect {
	switch c {
	case GitPush, PRCreate, PRPublish, VendorSyncWrite:
		return Prompt
	case FileWriteOutsideWorktree:
		return Deny
	default:
		return Allow
	}
}

// deniedReadOnly holds the classes that a read-only mode always denies, even when they do not touch the worktree.
var deniedReadOnly = []Class{GitCommit, GitPush, PRCreate, PRPublish, PackageInstall}

// serverTools maps the gateway's own tools to their classes. A tool that is not listed has none.
var serverTools = map[string]Class{
	run.ToolCreatePullRequest: PRCreate,
	run.ToolRemember:          WorkspaceMutation,
	run.ToolCreateTicket:      WorkspaceMutation,
	run.ToolUpdateTicket:      WorkspaceMutation,
	run.ToolScheduleFollowUp:  WorkspaceMutation,
	run.ToolTask:              ProcessSpawn,
}
