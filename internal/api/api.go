// Package api holds the request and response types of the HTTP API, which the server and its clients share.
package api

import (
	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/credential"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
)

// Error is the body of every response that is not a success.
type Error struct {
	Message string `json:"error"`
}

// Run is a run's log, together with what the server concludes from it, so that no client has to repeat those rules.
type Run struct {
	run.Log
	// Outcome says in a word or two how the run stands, such as "delivered", "stopped" or an error family.
	Outcome string `json:"outcome"`
	// Verification is "verified" or "unverified" for a run that delivered work, and otherwise empty.
	Verification string `json:"verification,omitempty"`
	// CanRetry says that the run failed, and that a client should offer to retry it.
	CanRetry bool `json:"canRetry"`
}

// RunOf adds the server's conclusions to a log.
func RunOf(log run.Log) Run {
	return Run{Log: log, Outcome: log.Outcome(), Verification: log.Verification(), CanRetry: log.CanRetry()}
}

// Goal is a goal together with its outcome.
type Goal struct {
	automation.Goal
	// Outcome is the goal's status or, if a limit on runs or days ended it, the name of that limit.
	Outcome string `json:"outcome"`
}

// GoalOf adds the outcome to a goal.
func GoalOf(goal automation.Goal) Goal {
	return Goal{Goal: goal, Outcome: goal.Outcome()}
}

// Caller is what a client adds to any request that may start a run: its API keys, and its user's git identity.
type Caller struct {
	// Keys come from the caller's environment. The server keeps the one that the run needs, encrypted, until its last attempt ends.
	Keys     credential.Set   `json:"keys,omitempty"`
	CoAuthor *run.GitIdentity `json:"coAuthor,omitempty"`
	// Attached says that the caller is about to follow the run, and can answer approvals.
	Attached bool `json:"attached,omitempty"`
}

// Submission is a message to a space.
type Submission struct {
	Request run.Request `json:"request"`
	// Steer lets the message go to the space's live run instead of starting a new one, if that has the same agent, mode and acting user.
	Steer bool `json:"steer,omitempty"`
	Caller
}

// Message is text for an agent. It steers a run, or accompanies a retry, a plan's approval or a hand-back.
type Message struct {
	// ID is a UUID. Steers with the same ID reach the agent only once.
	ID   string `json:"id,omitempty"`
	Text string `json:"text,omitempty"`
	// Attachments are the ids of uploaded files, for a steer.
	Attachments []string `json:"attachments,omitempty"`
	// Model is the model for a retry, if it should differ from that of the failed run.
	Model run.Model `json:"model,omitempty"`
	run.RetryLimits
	Caller
}

// ModelQuery asks which models the caller can run.
type ModelQuery struct {
	// All adds the providers that there is no credential for.
	All bool `json:"all,omitempty"`
	Caller
}

// Filter selects runs. A field that is left out matches every run.
type Filter struct {
	Scope
	// Status has words that lists show about a run, separated by commas: see run.ParseStatusFilter.
	Status string       `json:"status,omitempty"`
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
	// RetryLimits hold for each retry by itself.
	run.RetryLimits
	Caller
}

// Scope names a workspace and, optionally, one of its agents and one of its spaces. An empty workspace means the caller's default.
type Scope struct {
	Workspace string `json:"workspace,omitempty"`
	Agent     string `json:"agent,omitempty"`
	Space     string `json:"space,omitempty"`
}

// RuleChange sets the guardrail rule for an action class or a command prefix. An empty effect removes the rule.
type RuleChange struct {
	Scope
	Target string `json:"target"`
	Effect string `json:"effect,omitempty"`
}

// PolicyQuestion asks what the policy would decide about an action class or a shell command.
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
	// TemporalPID is the process id of the bundled Temporal server, if that is in use.
	TemporalPID int `json:"temporalPid,omitempty"`
	// Sandbox names the sandbox in use. It is empty if the host has none and so refuses runs.
	Sandbox  string `json:"sandbox"`
	Worktree string `json:"worktree"`
	OpenRuns int    `json:"openRuns"`
}

// Check is one finding of `dispatch doctor`.
type Check struct {
	Name string `json:"name"`
	OK   bool   `json:"ok"`
	// Detail says what was found and, if that is not OK, what to do.
	Detail string `json:"detail"`
}

// Member is a user other than the owner. In a request that changes a member, a field that is left out keeps its value.
type Member struct {
	Name       string   `json:"name"`
	FullName   string   `json:"fullName,omitempty"`
	Email      string   `json:"email,omitempty"`
	Workspaces []string `json:"workspaces,omitempty"`
	NewToken   bool     `json:"newToken,omitempty"`
}

// Viewer describes the user who makes the request, and the workspaces that they can see.
type Viewer struct {
	Name       string            `json:"name"`
	Workspaces []ViewerWorkspace `json:"workspaces"`
	// Owner says that this user is the server's owner, and not a member.
	Owner bool `json:"owner,omitempty"`
	// TemporalUI says that this user can get a link to the Temporal UI.
	TemporalUI bool `json:"temporalUi"`
}

// ViewerWorkspace is a workspace with its skills, which come without their bodies.
type ViewerWorkspace struct {
	ID      string       `json:"id"`
	Name    string       `json:"name"`
	Default bool         `json:"default,omitempty"`
	Skills  []team.Skill `json:"skills,omitempty"`
}

// LinkRequest asks for a sign-in link to the console or to the Temporal UI. If it names a run, the link opens that run's page.
type LinkRequest struct {
	Run      string `json:"run,omitempty"`
	Temporal bool   `json:"temporal,omitempty"`
	// Workspace is the one that the console opens in. Without one, it opens in the workspace that the browser used last.
	Workspace string `json:"workspace,omitempty"`
	Caller
}

// Link is a URL that signs a browser in and opens a page. It works once.
type Link struct {
	URL string `json:"url"`
}

// ShellControl is a text message on a shell's WebSocket. Binary messages are its input and output.
type ShellControl struct {
	Columns    uint16 `json:"columns,omitempty"`
	Rows       uint16 `json:"rows,omitempty"`
	EndOfInput bool   `json:"endOfInput,omitempty"`
}

// GoalLimits are the new limits of a goal that is resumed. A limit of zero keeps the old value.
type GoalLimits struct {
	BudgetCents int64   `json:"budgetCents,omitempty"`
	MaxRuns     int     `json:"maxRuns,omitempty"`
	Days        float64 `json:"days,omitempty"`
	Caller
}

// TicketChange creates or changes a ticket. For a new ticket, Place gives the workspace, repos, adapter and model.
type TicketChange struct {
	automation.TicketChange
	// Remove takes things off an existing ticket, which the empty fields of the change cannot.
	Remove automation.TicketRemoval `json:"remove,omitzero"`
	Place  run.Request              `json:"place,omitzero"`
	Caller
}

// FollowUp schedules a message.
type FollowUp struct {
	automation.Schedule
	// NewSpace starts each run in a new space, made like the named one from its repos as they then are.
	NewSpace bool `json:"newSpace,omitempty"`
	Caller
}

// Disk says what takes up room in a host's data folder. Spaces breaks the part "spaces" down by space, the largest first.
type Disk struct {
	Parts  []Use `json:"parts"`
	Spaces []Use `json:"spaces"`
}

// Use is the size of something on disk. A block that copy-on-write clones share is counted for each of them.
type Use struct {
	Name  string `json:"name"`
	Bytes int64  `json:"bytes"`
}

// BundledTemporal is the Status.Temporal of a server that runs its own.
const BundledTemporal = "the bundled server"
