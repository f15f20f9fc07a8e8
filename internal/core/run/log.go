package run

import "time"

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
	// ModelUnconfirmed is set while Model is only a default, and the run's own endpoint has yet to be asked what it serves.
	ModelUnconfirmed bool `json:"modelUnconfirmed,omitempty"`
	// Warnings say what will not work as the request may expect, such as a budget on a model with no known price.
	Warnings []string `json:"warnings,omitempty"`
	// Notices say which parts of the repos' own set-up the run goes without, and why.
	Notices []string `json:"notices,omitempty"`
	// Services are those that were started beside the agent.
	Services []Service `json:"services,omitempty"`
	// Attachments are the files that came with the task.
	Attachments []Attachment `json:"attachments,omitempty"`
	// Compaction marks the run that /compact starts. It only summarises its space's conversation.
	Compaction bool `json:"compaction,omitempty"`

	Verdict
	Summary string `json:"summary"`
	// ErrorCode is the Code of the failure with which the run ended, if that has one.
	ErrorCode string `json:"errorCode,omitempty"`
	// Remedy tells the user what to do about a run that did not deliver.
	Remedy string `json:"remedy,omitempty"`
	// SuggestedLimits raises the budget or the silence limit that ended the run, for a retry.
	SuggestedLimits RetryLimits `json:"suggestedLimits,omitzero"`
	// WaitingFor says what an open run is held up by.
	WaitingFor string `json:"waitingFor,omitempty"`
	// StoppedBy is who asked for the run to stop.
	StoppedBy string `json:"stoppedBy,omitempty"`
	// PausedBy is who asked for a pause. Paused is set once the agent is really held.
	PausedBy      string         `json:"pausedBy,omitempty"`
	Paused        bool           `json:"paused,omitempty"`
	DeniedActions []DeniedAction `json:"deniedActions,omitempty"`
	Usage
	// Failovers and ServedBy are kept for a run with fallbacks. ServedBy leaves out the calls of subagents.
	Failovers []Failover `json:"failovers,omitempty"`
	ServedBy  []Share    `json:"servedBy,omitempty"`
	// Limits are fixed when the run is provisioned. Resources is filled in when its agent has ended.
	Limits ResourceLimits `json:"limits,omitzero"`
	Resources

	WakeReason    WakeReason `json:"wakeReason"`
	MessageID     string     `json:"messageId"`
	TicketID      string     `json:"ticketId,omitempty"`
	PipelineRunID string     `json:"pipelineRunId,omitempty"`
	ActingUserID  string     `json:"actingUserId,omitempty"`
	GoalID        string     `json:"goalId,omitempty"`
	// PipelineCostMicros is what all the runs of the pipeline run had spent when this one closed.
	PipelineCostMicros int64  `json:"pipelineCostMicros,omitempty"`
	RequestedBy        string `json:"requestedBy"`

	// ChainID is the id of the chain's first run. Attempt counts the recoveries and retries that led to this run.
	ChainID string `json:"chainId"`
	Attempt int    `json:"attempt"`
	// ParentRunID is the run that this one recovers or retries.
	ParentRunID string `json:"parentRunId,omitempty"`
	// ForkedFrom is the step from which the run goes on, if it is a fork. ReplayOf is the run that it replays, if it is a replay.
	ForkedFrom *ForkPoint `json:"forkedFrom,omitempty"`
	ReplayOf   string     `json:"replayOf,omitempty"`
	// Candidate is set if the run is one of several that were given the same task, as an attempt set.
	Candidate *Candidate `json:"candidate,omitempty"`
	// NextRunID is the attempt that recovers this one, in the same chain.
	NextRunID string `json:"nextRunId,omitempty"`
	// RetriedAs is the first run of the new chain, if a person had this run retried.
	RetriedAs string `json:"retriedAs,omitempty"`
	// ContinuationSummary tells the agent how far the attempt before it came.
	ContinuationSummary string `json:"continuationSummary,omitempty"`
	// ChainCostMicros is what this attempt and those before it had spent when it closed.
	ChainCostMicros int64 `json:"chainCostMicros"`
	// FollowedBy is the run that took the messages which came too late for this one.
	FollowedBy string `json:"followedBy,omitempty"`
	// HeldMessages counts the late messages that started no run, because of a stop or a spent budget. They wait in the conversation.
	HeldMessages int `json:"heldMessages,omitempty"`
	// SpawnedBy is the run whose subagent this is. SubagentCostMicros is the part of CostMicros that a run's own subagents spent.
	SpawnedBy          string `json:"spawnedBy,omitempty"`
	SubagentCostMicros int64  `json:"subagentCostMicros,omitempty"`
	// Hops counts how many times in a row one agent's run has caused another, since the last message from a person.
	Hops int `json:"hops,omitempty"`

	// Repos is the run's saved work. SaveError says why it could not be saved, if it could not.
	Repos     []Work `json:"repos,omitempty"`
	SaveError string `json:"saveError,omitempty"`
	// Check is the last result of the run's check. Work without one is unverified.
	Check *CheckResult `json:"check,omitempty"`
	// Landed has the latest landing of each repo's work.
	Landed []Landing `json:"landed,omitempty"`
	// Edits are the changes that people made to that work before the next run in the space.
	Edits []Edit `json:"edits,omitempty"`
	Deliverables

	// EventsExpired is set once retention has deleted the run's prompt, and all its events except the done event.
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
	// TraceID is the id of the OpenTelemetry trace that the run is part of, if it is traced.
	TraceID string `json:"traceId,omitempty"`
}

// Replay is what a bulk retry did, or would do, about one failed run.
type Replay struct {
	Run Log `json:"run"`
	// Skipped says why the run is left alone. Otherwise NewRunID is its retry, unless this was a dry run.
	Skipped  string `json:"skipped,omitempty"`
	NewRunID string `json:"newRunId,omitempty"`
}

// Outcome describes the run's state in a word or two, for people.
func (l Log) Outcome() string {
	switch {
	case l.Status == Errored && l.StoppedBy != "":
		return "stopped"
	case l.Status == Errored && l.ErrorFamily == Unknown:
		return "failed"
	case l.Status == Errored:
		return string(l.ErrorFamily)
	case l.Delivered:
		return "delivered"
	case l.Status == Completed && l.ErrorCode == CodeCheckFailed:
		return "check failed"
	case l.Status == Completed && l.ErrorCode == CodeGaveUp:
		return "gave up"
	case l.Status == Completed:
		return "not delivered"
	case l.Paused:
		return "paused"
	case l.Status == Running && l.PausedBy != "":
		return "pausing"
	case l.Status == Running && l.Liveness != Alive && l.Liveness != Productive:
		return string(l.Liveness)
	}
	return string(l.Status)
}
