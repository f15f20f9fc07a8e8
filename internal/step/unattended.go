package step

import (
	"time"

	"github.com/dispatch/dispatch/internal/run"
)

// The workflows that start runs with no person there.
const (
	GoalWorkflow          = "Goal"
	OrchestrationWorkflow = "Orchestration"
	FollowUpWorkflow      = "FollowUp"
	ReactionWorkflow      = "Reaction"
)

// SignalTicketEnded tells an orchestration to look at its tickets again.
const SignalTicketEnded = "ticketEnded"

// Their activities.
const (
	ReadGoal    = "ReadGoal"
	RuleGoal    = "RuleGoal"
	Orchestrate = "Orchestrate"
	FireFollow  = "FireFollowUp"
	React       = "React"
	PostWebhook = "PostWebhook"
)

// GoalState is the input of the Goal workflow, and all that it carries across a continue-as-new.
type GoalState struct {
	GoalID string `json:"goalId"`
	Epoch  int    `json:"epoch"`
	run.Tally
}

// GoalReading is the result of ReadGoal.
type GoalReading struct {
	// Current is false once the goal has been paused, cancelled or resumed under another workflow.
	Current     bool       `json:"current"`
	Limits      run.Limits `json:"limits"`
	SpentMicros int64      `json:"spentMicros"`
}

// GoalRuling is the input of RuleGoal, whose result is the next segment's Card, if there is one.
type GoalRuling struct {
	GoalState
	run.Ruling
}

// OrchestrationOrder is the input of Orchestrate.
type OrchestrationOrder struct {
	ID     string `json:"id"`
	Cancel bool   `json:"cancel,omitempty"`
}

// OrchestrationState is the result of Orchestrate.
type OrchestrationState struct {
	Status run.Progress `json:"status"`
	Reason string       `json:"reason,omitempty"`
	// Due are the runs whose workflows have yet to be started.
	Due []Card `json:"due,omitempty"`
}

// Due is a follow-up's next time. At is zero when there is none.
type Due struct {
	ID    string    `json:"id"`
	Fired int       `json:"fired"`
	At    time.Time `json:"at,omitzero"`
}

// Reaction is something that follows from a committed change, in other spaces or outside Dispatch.
// It is the end of a ticket, or else a trigger that an event has set off.
type Reaction struct {
	TicketID  string     `json:"ticketId,omitempty"`
	TriggerID string     `json:"triggerId,omitempty"`
	Webhook   bool       `json:"webhook,omitempty"`
	Notice    run.Notice `json:"notice,omitzero"`
	// Failure is why a webhook was given up.
	Failure string `json:"failure,omitempty"`
}
