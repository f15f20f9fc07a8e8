// Package api holds the bodies of the HTTP API, which the server and its clients share.
package api

import (
	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/credential"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
)

// UserHeader carries the name, percent-encoded, under which the owner acts.
const UserHeader = "Dispatch-User"

// Error is the body of every response that is not a success.
type Error struct {
	Message string `json:"error"`
}

// Caller is what a client brings to any request that may start a run.
type Caller struct {
	// Keys are from the caller's environment. The one that the run needs is kept, encrypted, until its chain ends.
	Keys     credential.Set   `json:"keys,omitempty"`
	CoAuthor *run.GitIdentity `json:"coAuthor,omitempty"`
	// Attached says that the caller is about to follow the run, and can answer approvals.
	Attached bool `json:"attached,omitempty"`
}

// Submission is a message to a space.
type Submission struct {
	Request run.Request `json:"request"`
	// Steer lets the message go to the space's live run, if agent, mode and acting user are the same.
	Steer bool `json:"steer,omitempty"`
	Caller
}

// Message steers a run, or goes with a retry or a plan's approval.
type Message struct {
	// ID, a UUID, makes it safe to send a steer again.
	ID   string `json:"id,omitempty"`
	Text string `json:"text,omitempty"`
	// Model replaces that of a run which is retried.
	Model run.Model `json:"model,omitempty"`
	Caller
}

// Filter selects runs. A zero field selects all.
type Filter struct {
	Scope
	Status run.Status   `json:"status,omitempty"`
	Family run.Family   `json:"family,omitempty"`
	Since  run.Duration `json:"since,omitempty"`
}

// BulkRetry retries the failed runs that a filter selects, or those that are named.
type BulkRetry struct {
	Filter
	// Runs are ids, such as those that a dry run listed, in place of the filter. An empty list retries nothing.
	Runs []string `json:"runs,omitzero"`
	// Pace is the time between the starts of two retries.
	Pace   run.Duration `json:"pace"`
	DryRun bool         `json:"dryRun,omitempty"`
	Caller
}

// Scope names a workspace, the default one if empty, and perhaps an agent and a space of it.
type Scope struct {
	Workspace string `json:"workspace,omitempty"`
	Agent     string `json:"agent,omitempty"`
	Space     string `json:"space,omitempty"`
}

// RuleChange sets the rule for a class or a command prefix or, with no effect, removes it.
type RuleChange struct {
	Scope
	Target string `json:"target"`
	Effect string `json:"effect,omitempty"`
}

// PolicyQuestion asks how a class, or a shell command, would be judged.
type PolicyQuestion struct {
	Scope
	Mode   run.Mode `json:"mode,omitempty"`
	Target string   `json:"target"`
}

// Status describes a server that is ready.
type Status struct {
	Version  string `json:"version"`
	PID      int    `json:"pid"`
	Host     string `json:"host"`
	Home     string `json:"home"`
	Database string `json:"database"`
	Temporal string `json:"temporal"`
	// TemporalPID is that of the bundled server, if it is used.
	TemporalPID int `json:"temporalPid,omitempty"`
	// Sandbox is empty when the host has none and was not told to go without.
	Sandbox  string `json:"sandbox"`
	Worktree string `json:"worktree"`
	OpenRuns int    `json:"openRuns"`
}

// Check is one finding of the doctor.
type Check struct {
	Name string `json:"name"`
	OK   bool   `json:"ok"`
	// Detail says what was found and, if that is not OK, what to do.
	Detail string `json:"detail"`
}

// Member is a person other than the owner. In a change, what is left out stays as it is.
type Member struct {
	Name       string   `json:"name"`
	FullName   string   `json:"fullName,omitempty"`
	Email      string   `json:"email,omitempty"`
	Workspaces []string `json:"workspaces,omitempty"`
	NewToken   bool     `json:"newToken,omitempty"`
}

// Viewer is who asks, and what they can see.
type Viewer struct {
	Name       string            `json:"name"`
	Workspaces []ViewerWorkspace `json:"workspaces"`
	// TemporalUI says that a link to the Temporal UI can be had.
	TemporalUI bool `json:"temporalUi"`
}

// ViewerWorkspace is a workspace with its skills, which come without their bodies.
type ViewerWorkspace struct {
	ID      string       `json:"id"`
	Name    string       `json:"name"`
	Default bool         `json:"default,omitempty"`
	Skills  []team.Skill `json:"skills,omitempty"`
}

// LinkRequest asks for a link to the console, or to the Temporal UI, and perhaps to a run's page there.
type LinkRequest struct {
	Run      string `json:"run,omitempty"`
	Temporal bool   `json:"temporal,omitempty"`
	// Workspace is the one that the console opens in. Without one, it is the browser's last.
	Workspace string `json:"workspace,omitempty"`
	Caller
}

// Link opens a page, signed in. It works once.
type Link struct {
	URL string `json:"url"`
}

// NoTerminalHeader says that a shell runs on pipes, because the server's system has no terminal to give it.
const NoTerminalHeader = "Dispatch-No-Terminal"

// ShellControl is a text message on a shell's WebSocket. Binary messages are its input and output.
type ShellControl struct {
	Columns    uint16 `json:"columns,omitempty"`
	Rows       uint16 `json:"rows,omitempty"`
	EndOfInput bool   `json:"endOfInput,omitempty"`
}

// GoalLimits resumes a goal. A zero limit stays as it is.
type GoalLimits struct {
	BudgetCents int64   `json:"budgetCents,omitempty"`
	MaxRuns     int     `json:"maxRuns,omitempty"`
	Days        float64 `json:"days,omitempty"`
	Caller
}

// TicketChange makes or changes a ticket. Place is a new one's workspace, repos, adapter and model.
type TicketChange struct {
	automation.TicketChange
	Place run.Request `json:"place,omitzero"`
	Caller
}

// FollowUp schedules a message.
type FollowUp struct {
	automation.Schedule
	Caller
}

// Disk says what uses a host's data folder. Spaces are the parts of the first part, the largest first.
type Disk struct {
	Parts  []Use `json:"parts"`
	Spaces []Use `json:"spaces"`
}

// Use is bytes on disk. Blocks that clones share count for each of them.
type Use struct {
	Name  string `json:"name"`
	Bytes int64  `json:"bytes"`
}

// BundledTemporal is the Status.Temporal of a server that runs its own.
const BundledTemporal = "the bundled server"
