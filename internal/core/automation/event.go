package automation

import (
	"time"

	"github.com/dispatch/dispatch/internal/core/run"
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
	PullRequestReady       DomainEventType = "PullRequestReady"
	PullRequestStuck       DomainEventType = "PullRequestStuck"
	PullRequestMerged      DomainEventType = "PullRequestMerged"
	GoalEnded              DomainEventType = "GoalEnded"
)

// DomainEventTypes lists every kind of domain event, in the order in which users are shown them.
func DomainEventTypes() []DomainEventType {
	return []DomainEventType{
		AgentRunCompleted, MessageReceived, ApprovalRequested, QuestionAsked, PlanProposed,
		PullRequestReady, PullRequestStuck, PullRequestMerged,
		BudgetThresholdCrossed, IncidentRecorded, TicketChanged, GoalEnded, OrchestrationEnded,
	}
}

// DomainEvent is an entry in a workspace's feed, which clients follow and triggers react to.
// It is published exactly once, by the transaction that makes the change which it reports.
type DomainEvent struct {
	Type DomainEventType `json:"type"`
	// Seq numbers a workspace's events from 1, with no gaps.
	Seq         int64     `json:"seq"`
	Time        time.Time `json:"time"`
	WorkspaceID string    `json:"workspaceId"`
	// Text says on one line what happened.
	Text string `json:"text"`

	AgentName      string `json:"agentName,omitempty"`
	SpaceID        string `json:"spaceId,omitempty"`
	RunID          string `json:"runId,omitempty"`
	MessageID      string `json:"messageId,omitempty"`
	ApprovalID     string `json:"approvalId,omitempty"`
	SpawnedBy      string `json:"spawnedBy,omitempty"`
	ActingUserID   string `json:"actingUserId,omitempty"`
	TicketID       string `json:"ticketId,omitempty"`
	GoalID         string `json:"goalId,omitempty"`
	PipelineRunID  string `json:"pipelineRunId,omitempty"`
	PullRequestID  string `json:"pullRequestId,omitempty"`
	PullRequestURL string `json:"pullRequestUrl,omitempty"`
	Compaction     bool   `json:"compaction,omitempty"`

	// The remaining fields are set only for AgentRunCompleted. Final is false if the run is followed by another attempt.
	*run.Verdict
	Final      *bool `json:"final,omitempty"`
	CostMicros int64 `json:"costMicros,omitempty"`
}

// EventOfRun returns a domain event about a run, with the ids of everything that the run belongs to.
func EventOfRun(subject run.Log, kind DomainEventType, text string) DomainEvent {
	return DomainEvent{
		Type:          kind,
		WorkspaceID:   subject.WorkspaceID,
		Text:          run.Headline(text, 300),
		AgentName:     subject.AgentName,
		SpaceID:       subject.SpaceID,
		RunID:         subject.ID,
		TicketID:      subject.TicketID,
		PipelineRunID: subject.PipelineRunID,
		GoalID:        subject.GoalID,
		SpawnedBy:     subject.SpawnedBy,
		ActingUserID:  subject.ActingUserID,
		Compaction:    subject.Compaction,
	}
}
