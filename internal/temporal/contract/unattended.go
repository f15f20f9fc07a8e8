package contract

import (
	"github.com/dispatch/dispatch/internal/core/automation"
	"time"
)

// The workflows that act with no person there.
const (
	GoalWorkflow          = "Goal"
	OrchestrationWorkflow = "Orchestration"
	FollowUpWorkflow      = "FollowUp"
	AfterTicketWorkflow   = "AfterTicket"
	TriggerWorkflow       = "Trigger"
	WebhookWorkflow       = "Webhook"
)

// SignalTicketEnded tells an orchestration to look at its tickets again.
const SignalTicketEnded = "ticketEnded"

// Their activities.
const (
	ReadGoal            = "ReadGoal"
	RuleGoal            = "RuleGoal"
	Orchestrate         = "Orchestrate"
	CancelOrchestration = "CancelOrchestration"
	FireFollowUp        = "FireFollowUp"
	CancelFollowUp      = "CancelFollowUp"
	AfterTicket         = "AfterTicket"
	FireTrigger         = "FireTrigger"
	FailTrigger         = "FailTrigger"
	PostWebhook         = "PostWebhook"
)

// GoalState is the input of the Goal workflow, and all that it carries across a continue-as-new.
type GoalState struct {
	GoalID string `json:"goalId"`
	Epoch  int    `json:"epoch"`
	automation.Tally
}

// GoalReading is the result of ReadGoal.
type GoalReading struct {
	// Current is false once the goal has been paused, cancelled or resumed under another workflow.
	Current     bool              `json:"current"`
	Limits      automation.Limits `json:"limits"`
	SpentMicros int64             `json:"spentMicros"`
}

// GoalRuling is the input of RuleGoal, whose result is the next segment's Card, if there is one.
type GoalRuling struct {
	GoalState
	automation.Ruling
}

// OrchestrationState is the result of Orchestrate.
type OrchestrationState struct {
	Status automation.Status `json:"status"`
	Reason string            `json:"reason,omitempty"`
	// Due are the runs whose workflows have yet to be started.
	Due []RunInfo `json:"due,omitempty"`
}

// Due is a follow-up's next time. At is zero when there is none.
type Due struct {
	ID    string    `json:"id"`
	Fired int       `json:"fired"`
	At    time.Time `json:"at,omitzero"`
}

// Firing is an event that has set a trigger off.
type Firing struct {
	TriggerID string                 `json:"triggerId"`
	Notice    automation.DomainEvent `json:"notice"`
}

// FailedFiring is the input of FailTrigger.
type FailedFiring struct {
	Firing
	Reason string `json:"reason"`
}
