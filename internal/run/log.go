package run

import (
	"cmp"
	"encoding/json"
	"strings"
	"time"

	"github.com/google/uuid"
)

// WakeReason is why an agent was started.
type WakeReason string

// The wake reasons.
const (
	WakeUserMessage    WakeReason = "userMessage"
	WakePipelineStep   WakeReason = "pipelineStep"
	WakeAssignment     WakeReason = "assignment"
	WakeChildCompleted WakeReason = "childCompleted"
	WakeFollowUp       WakeReason = "followUp"
	WakeRecovery       WakeReason = "recovery"
)

// Log is the public record of one run, and the result of its workflow.
type Log struct {
	ID          string `json:"id"`
	WorkspaceID string `json:"workspaceId"`
	SpaceID     string `json:"spaceId"`
	SpaceName   string `json:"spaceName"`
	AgentID     string `json:"agentId"`
	AgentName   string `json:"agentName"`
	// Task is the start of the prompt, on one line.
	Task string `json:"task"`
	Mode Mode   `json:"mode"`
	Choice

	Verdict
	Summary string `json:"summary"`
	// ErrorCode is the provider's or the adapter's code, and Remedy what to do about a run that did not deliver.
	ErrorCode string `json:"errorCode,omitempty"`
	Remedy    string `json:"remedy,omitempty"`
	// WaitingFor says what an open run is held up by.
	WaitingFor    string         `json:"waitingFor,omitempty"`
	StoppedBy     string         `json:"stoppedBy,omitempty"`
	PausedBy      string         `json:"pausedBy,omitempty"`
	Paused        bool           `json:"paused,omitempty"`
	DeniedActions []DeniedAction `json:"deniedActions,omitempty"`
	Usage

	WakeReason    WakeReason `json:"wakeReason"`
	MessageID     string     `json:"messageId"`
	TicketID      string     `json:"ticketId,omitempty"`
	PipelineRunID string     `json:"pipelineRunId,omitempty"`
	ActingUserID  string     `json:"actingUserId,omitempty"`
	GoalID        string     `json:"goalId,omitempty"`
	// PipelineCostMicros is what all the runs of the pipeline run had spent when this one closed.
	PipelineCostMicros int64  `json:"pipelineCostMicros,omitempty"`
	RequestedBy        string `json:"requestedBy"`

	// ChainID is the id of the chain's first run. NextRunID continues the chain; RetriedAs is an operator's new one.
	ChainID             string `json:"chainId"`
	Attempt             int    `json:"attempt"`
	ParentRunID         string `json:"parentRunId,omitempty"`
	NextRunID           string `json:"nextRunId,omitempty"`
	RetriedAs           string `json:"retriedAs,omitempty"`
	ContinuationSummary string `json:"continuationSummary,omitempty"`
	// ChainCostMicros is what this attempt and those before it had spent when it closed.
	ChainCostMicros int64 `json:"chainCostMicros"`
	// FollowedBy is the run that took the messages which came too late for this one.
	FollowedBy string `json:"followedBy,omitempty"`
	// SpawnedBy is the run whose subagent this is. SubagentCostMicros is the part of CostMicros that a run's own subagents spent.
	SpawnedBy          string `json:"spawnedBy,omitempty"`
	SubagentCostMicros int64  `json:"subagentCostMicros,omitempty"`
	// Hops counts the agents that woke one another since the last word of a human.
	Hops int `json:"hops,omitempty"`

	Repos     []Work `json:"repos,omitempty"`
	SaveError string `json:"saveError,omitempty"`
	Deliverables

	// EventsExpired is set once retention has deleted the prompt, and all events but done.
	EventsExpired bool `json:"eventsExpired,omitempty"`

	CreatedAt        time.Time `json:"createdAt"`
	StartedAt        time.Time `json:"startedAt,omitzero"`
	EndedAt          time.Time `json:"endedAt,omitzero"`
	WorkflowID       string    `json:"workflowId"`
	Host             string    `json:"host,omitempty"`
	PID              int       `json:"pid,omitempty"`
	LogPath          string    `json:"logPath,omitempty"`
	Sandbox          string    `json:"sandbox,omitempty"`
	WorktreeBackend  string    `json:"worktreeBackend,omitempty"`
	CredentialSource string    `json:"credentialSource,omitempty"`
}

// Replay is what a bulk retry did, or would do, about one failed run.
type Replay struct {
	Run Log `json:"run"`
	// Skipped says why the run is left alone. Otherwise NewRunID is its retry, unless this was a dry run.
	Skipped  string `json:"skipped,omitempty"`
	NewRunID string `json:"newRunId,omitempty"`
}

// Run is a Log with what only the server needs to know.
type Run struct {
	Log
	Terms Terms `json:"terms"`
	// Turn is the chain's place in its space's queue.
	Turn int64 `json:"turn"`
	// NotBefore delays a recovery, and Recoveries counts those that the chain has used up.
	NotBefore  time.Time `json:"notBefore,omitzero"`
	Recoveries int       `json:"recoveries,omitempty"`
	// Waits counts the attempts that ended on a rate limit, and used up nothing.
	Waits int `json:"waits,omitempty"`
	// CredentialID tells runs on one provider account apart from others, without revealing the key.
	CredentialID string `json:"credentialId,omitempty"`
	// Cutoff is set when the gateway will serve the run no more. The driver then ends the agent with it.
	Cutoff *Failure `json:"cutoff,omitempty"`
	// Ending is set once the agent has exited.
	Ending  *Ending  `json:"ending,omitempty"`
	Remotes []Remote `json:"remotes,omitempty"`
	// Refusals are the DeniedActions that the gateway added, and RefusedHosts those that an event has named.
	Refusals     []DeniedAction `json:"refusals,omitempty"`
	RefusedHosts []string       `json:"refusedHosts,omitempty"`
	// Root is the run that a human asked for, if this one followed from it by itself.
	Root string `json:"root,omitempty"`
	// WrapUp is set once a goal's segment has spent most of its allowance.
	WrapUp bool `json:"wrapUp,omitempty"`
	// Placed is the host that has room for the run. Host follows once the space is ready there. HostLost is set if it has been given up.
	Placed   string `json:"placed,omitempty"`
	HostLost bool   `json:"hostLost,omitempty"`
	// SavedAs is the id under which Repos is saved: the run's own, once it has ended. Shared says that all hosts can read it.
	SavedAs string `json:"savedAs,omitempty"`
	Shared  bool   `json:"shared,omitempty"`
	// Situation is what Dispatch itself has to tell the agent about this run.
	Situation string `json:"situation,omitempty"`
	// Handover is the continuation summary for whichever attempt follows this one.
	Handover string `json:"handover,omitempty"`
	// Starter is the workflow that starts this run's own as its child. It is empty where the relay does.
	Starter string `json:"starter,omitempty"`
	// Execution is the workflow execution that took the run up.
	Execution Execution `json:"execution,omitzero"`
}

// Terms are what a request asked of every attempt in its chain.
type Terms struct {
	Silence       Duration        `json:"silence"`
	Ceiling       Ceiling         `json:"ceiling,omitzero"`
	OutputSchema  json.RawMessage `json:"outputSchema,omitempty"`
	AwaitApprover bool            `json:"awaitApprover,omitempty"`
	Pipeline      bool            `json:"pipeline,omitempty"`
	Author        GitIdentity     `json:"author"`
	CoAuthor      *GitIdentity    `json:"coAuthor,omitempty"`
	Skills        []string        `json:"skills,omitempty"`
	Credential    string          `json:"credential,omitempty"`

	// Check is the command that a goal must pass, and Absorb the runs whose work the space must hold.
	Check  string   `json:"check,omitempty"`
	Absorb []string `json:"absorb,omitempty"`

	// These are a subagent's: the runs above it, from the top, and that it may only read.
	Ancestors []string `json:"ancestors,omitempty"`
	ReadOnly  bool     `json:"readOnly,omitempty"`
}

// Origin is what an automatic wake inherits from its cause.
type Origin struct {
	UserID   string       `json:"userId"`
	CoAuthor *GitIdentity `json:"coAuthor,omitempty"`
	// KeysOf is the id under which the caller's keys are kept.
	KeysOf string `json:"keysOf,omitempty"`
	// RunID is the run that caused the wake, and Hops the count that the new run gets.
	RunID   string  `json:"runId,omitempty"`
	Hops    int     `json:"hops,omitempty"`
	Root    string  `json:"root,omitempty"`
	Ceiling Ceiling `json:"ceiling,omitzero"`
}

// Origin is that of a wake which the run causes.
func (r Run) Origin() Origin {
	return Origin{
		UserID: r.ActingUserID, CoAuthor: r.Terms.CoAuthor, KeysOf: r.ChainID, RunID: r.ID, Hops: r.Hops + 1,
		Root: cmp.Or(r.Root, r.ChainID), Ceiling: r.Terms.Ceiling.inherited(),
	}
}

// With is the origin of a wake in which another user has had a say too. It has the owner's rights only if both do.
func (o Origin) With(userID string) Origin {
	if userID != "" && userID != Owner && userID != o.UserID {
		o.UserID, o.CoAuthor, o.KeysOf = userID, nil, ""
	}
	return o
}

// Execution identifies a Temporal workflow execution. A reset keeps First and changes Current; a new start changes both.
type Execution struct {
	First   string `json:"first"`
	Current string `json:"current"`
}

// WorkflowID is the id under which the server starts a run's workflow.
func WorkflowID(runID string) string { return "dispatch-" + runID }

// ReplyID is the id of the message that holds all that a run said.
func ReplyID(runID string) string { return DerivedID(runID, "reply") }

// DerivedID is a UUID that follows from its parts, so that doing a step again makes nothing twice.
func DerivedID(parts ...string) string {
	return uuid.NewSHA1(uuid.NameSpaceOID, []byte(strings.Join(parts, "\x00"))).String()
}

// ShortID is the prefix by which people name a run or a space.
func ShortID(id string) string { return id[:min(len(id), 8)] }

// Outcome says in a word or two how the run stands.
func (l Log) Outcome() string {
	switch {
	case l.Status == Errored && l.StoppedBy != "":
		return "stopped"
	case l.Status == Errored:
		return string(l.ErrorFamily)
	case l.Delivered:
		return "delivered"
	case l.Status == Completed:
		return "not delivered"
	case l.Paused:
		return "paused"
	case l.Status == Running && l.Liveness != Alive && l.Liveness != Productive:
		return string(l.Liveness)
	}
	return string(l.Status)
}
