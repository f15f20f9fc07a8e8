package contract

import (
	"time"

	"github.com/dispatch/dispatch/internal/core/automation"
)

// GoalState is the input of the Goal workflow, and all that it carries over when it continues as new.
type GoalState struct {
	GoalID string `json:"goalId"`
	// Epoch counts the goal's resumes. Each starts a new workflow, and only that of the latest epoch may change the goal.
	Epoch int `json:"epoch"`
	automation.Tally
}

// GoalReading is the result of ReadGoal.
type GoalReading struct {
	// Current is false once the goal has been paused, cancelled, or resumed under another workflow.
	Current     bool              `json:"current"`
	Limits      automation.Limits `json:"limits"`
	SpentMicros int64             `json:"spentMicros"`
}

// GoalRuling is the input of RuleGoal: the workflow's decision, and the state that it was based on.
type GoalRuling struct {
	GoalState
	automation.Ruling
}

// GoalStatus is a Goal workflow's answer to QueryStatus. The workflow reads the spend between
// segments, so what the current segment has spent so far is not in it.
type GoalStatus struct {
	GoalState
	automation.Limits
	Status automation.Status `json:"status"`
	// Reason says why a goal is no longer active.
	Reason string `json:"reason,omitempty"`
	// RunID is the segment that is under way, if there is one.
	RunID string `json:"runId,omitempty"`
}

// OrchestrationState is the result of Orchestrate, and of the Orchestration workflow.
type OrchestrationState struct {
	Status automation.Status `json:"status"`
	Reason string            `json:"reason,omitempty"`
	// Due lists the runs whose workflows have yet to be started.
	Due []RunInfo `json:"due,omitempty"`
}

// Due says when a follow-up fires next. It is the input of the FollowUp workflow.
type Due struct {
	// ID is the follow-up's.
	ID string `json:"id"`
	// Fired counts the times that it has fired before, which lets a repeated FireFollowUp see that it is one.
	Fired int `json:"fired"`
	// At is zero if the follow-up will not fire again.
	At time.Time `json:"at,omitzero"`
}

// Firing is a domain event that has set a trigger off.
type Firing struct {
	TriggerID string                 `json:"triggerId"`
	Event     automation.DomainEvent `json:"notice"`
}

// FailedFiring is the input of FailTrigger.
type FailedFiring struct {
	Firing
	Reason string `json:"reason"`
}
