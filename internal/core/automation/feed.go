package automation

import (
	"github.com/dispatch/dispatch/internal/core/run"
	"time"
)

// DomainEventType is a kind of domain event.
type DomainEventType string

// The domain events.
const (
	AgentRunCompleted      DomainEventType = "AgentRunCompleted"
	MessageReceived        DomainEventType = "MessageReceived"
	BudgetThresholdCrossed DomainEventType = "BudgetThresholdCrossed"
	IncidentRecorded       DomainEventType = "IncidentRecorded"
	TicketChanged          DomainEventType = "TicketChanged"
	OrchestrationEnded     DomainEventType = "OrchestrationEnded"
	GoalEnded              DomainEventType = "GoalEnded"
)

// DomainEventTypes lists the domain events.
func DomainEventTypes() []DomainEventType {
	return []DomainEventType{AgentRunCompleted, MessageReceived, BudgetThresholdCrossed, IncidentRecorded, TicketChanged, GoalEnded, OrchestrationEnded}
}

// DomainEvent is a domain event. It is published once, by the transaction that made it true.
type DomainEvent struct {
	Type DomainEventType `json:"type"`
	// Seq counts a workspace's notices from 1, with no gap.
	Seq         int64     `json:"seq"`
	Time        time.Time `json:"time"`
	WorkspaceID string    `json:"workspaceId"`
	// Text says on one line what happened.
	Text string `json:"text"`

	AgentName     string `json:"agentName,omitempty"`
	SpaceID       string `json:"spaceId,omitempty"`
	RunID         string `json:"runId,omitempty"`
	MessageID     string `json:"messageId,omitempty"`
	SpawnedBy     string `json:"spawnedBy,omitempty"`
	ActingUserID  string `json:"actingUserId,omitempty"`
	TicketID      string `json:"ticketId,omitempty"`
	GoalID        string `json:"goalId,omitempty"`
	PipelineRunID string `json:"pipelineRunId,omitempty"`
	Compaction    bool   `json:"compaction,omitempty"`

	// These are for AgentRunCompleted. Final is false when a recovery follows.
	*run.Verdict
	Final      *bool `json:"final,omitempty"`
	CostMicros int64 `json:"costMicros,omitempty"`
}

// EventOfRun starts a domain event about a run.
func EventOfRun(l run.Log, kind DomainEventType, text string) DomainEvent {
	return DomainEvent{
		Type: kind, WorkspaceID: l.WorkspaceID, Text: run.Headline(text, 300),
		AgentName: l.AgentName, SpaceID: l.SpaceID, RunID: l.ID, TicketID: l.TicketID, PipelineRunID: l.PipelineRunID,
		GoalID: l.GoalID, SpawnedBy: l.SpawnedBy, ActingUserID: l.ActingUserID, Compaction: l.Compaction,
	}
}

// IncidentKind is why an Incident was recorded.
type IncidentKind string

// The kinds of incident.
const (
	HopLimit      IncidentKind = "hopLimit"
	TriggerFailed IncidentKind = "triggerFailed"
	WakeFailed    IncidentKind = "wakeFailed"
	ToolLoop      IncidentKind = "toolLoop"
	SoftBudget    IncidentKind = "budgetSoft"
	HardBudget    IncidentKind = "budgetHard"
)

// MaxHops bounds a chain of agents that wake agents with no human between, and MaxWakes all the branches of one.
const (
	MaxHops  = 20
	MaxWakes = 500
)

// Incident is something that happened unattended, and that a human should know of.
type Incident struct {
	ID          string       `json:"id"`
	WorkspaceID string       `json:"workspaceId"`
	Kind        IncidentKind `json:"kind"`
	AgentName   string       `json:"agentName"`
	RunID       string       `json:"runId,omitempty"`
	// ActingUserID is that of the run that it is about, or that could not be made.
	ActingUserID string    `json:"actingUserId,omitempty"`
	Text         string    `json:"text"`
	Time         time.Time `json:"time"`
}

// Receipt says what became of a message.
type Receipt struct {
	SpaceID   string `json:"spaceId"`
	SpaceName string `json:"spaceName"`
	// Runs are those that the message started, and Steered those that take it while they work.
	Runs    []run.Log `json:"runs,omitempty"`
	Steered []run.Log `json:"steered,omitempty"`
	Goal    *Goal     `json:"goal,omitempty"`
	// Note is the answer to a command that needs no agent.
	Note string `json:"note,omitempty"`
}
