// Package policy decides whether a tool call may run, must be approved first,
// or is denied. It does no I/O, so it follows no symbolic link and opens no
// script: its reading of a command line is advice, and the sandbox and the
// gateway are the boundary.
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

func (e Effect) strictness() int { return slices.Index([]Effect{Allow, Prompt, Deny}, e) }

// Scope is where a rule was set.
type Scope string

// The scopes. ScopeDefault and ScopeMode appear in decisions only.
const (
	ScopeDefault   Scope = "default"
	ScopeWorkspace Scope = "workspace"
	ScopeAgent     Scope = "agent"
	ScopeSpace     Scope = "space"
	ScopeMode      Scope = "mode"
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
	// FileWriteOutsideWorktree covers deleting too. Scratch folders are not outside.
	FileWriteOutsideWorktree Class = "fileWriteOutsideWorktree"
	FileDelete               Class = "fileDelete"
	GitCommit                Class = "gitCommit"
	NetworkEgress            Class = "networkEgress"
	SecretAccess             Class = "secretAccess"
	PackageInstall           Class = "packageInstall"
	// ProcessSpawn is starting a subagent, or a process in the background.
	ProcessSpawn      Class = "processSpawn"
	WorkspaceMutation Class = "workspaceMutation"
)

// Classes returns every class, in the order in which they are shown.
func Classes() []Class {
	return []Class{
		GitPush, PRCreate, PRPublish, VendorSyncWrite, FileWriteOutsideWorktree, FileDelete,
		GitCommit, NetworkEgress, SecretAccess, PackageInstall, ProcessSpawn, WorkspaceMutation,
	}
}

// Default is the class's effect where no rule applies.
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

// deniedReadOnly holds the classes that a read-only mode denies wherever they act.
var deniedReadOnly = []Class{GitCommit, GitPush, PRCreate, PRPublish, PackageInstall}

// serverTools classes the gateway's own tools. Those not listed have no class.
var serverTools = map[string]Class{
	run.ToolCreatePullRequest: PRCreate,
	run.ToolRemember:          WorkspaceMutation,
	run.ToolCreateTicket:      WorkspaceMutation,
	run.ToolUpdateTicket:      WorkspaceMutation,
	run.ToolScheduleFollowUp:  WorkspaceMutation,
	run.ToolTask:              ProcessSpawn,
}
