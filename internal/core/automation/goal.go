package automation

import (
	"fmt"
	"github.com/dispatch/dispatch/internal/core/run"
	"time"
)

// What a goal may spend unless told otherwise.
const (
	SegmentCents = 500
	GoalCents    = 5000
	// MaxBadSegments in a row, failed or empty, end a goal.
	MaxBadSegments = 3
)

// Status is how a goal or an orchestration stands.
type Status string

// The states of a goal and of an orchestration.
const (
	Active          Status = "active"
	Paused          Status = "paused"
	Completed       Status = "completed"
	BudgetExhausted Status = "budgetExhausted"
	Failed          Status = "failed"
	Cancelled       Status = "cancelled"
)

// Limits bound a goal. A zero MaxRuns or Deadline is none.
type Limits struct {
	BudgetCents int64     `json:"budgetCents"`
	MaxRuns     int       `json:"maxRuns,omitempty"`
	Deadline    time.Time `json:"deadline,omitzero"`
}

// GoalLimit names one of a goal's Limits.
type GoalLimit string

// The limits that can end a goal.
const (
	BudgetLimit GoalLimit = "budget"
	RunsLimit   GoalLimit = "runs"
	DaysLimit   GoalLimit = "days"
)

// Tally is what a goal has used. Its workflow carries it from segment to segment.
type Tally struct {
	SpentMicros int64 `json:"spentMicros"`
	Segments    int   `json:"segments"`
	// BadSegments counts the latest ones that failed or were empty.
	BadSegments int `json:"badSegments,omitempty"`
}

// Goal is autonomous work in one space, as a series of runs.
type Goal struct {
	ID          string `json:"id"`
	WorkspaceID string `json:"workspaceId"`
	SpaceID     string `json:"spaceId"`
	SpaceName   string `json:"spaceName"`
	AgentName   string `json:"agentName"`
	Text        string `json:"text"`
	// Loop asks for passes that each refine the last. Check is a command that must pass before completion is accepted.
	Loop  bool   `json:"loop,omitempty"`
	Check string `json:"check,omitempty"`
	Limits
	Tally
	Status Status `json:"status"`
	Reason string `json:"reason,omitempty"`
	// LimitReached says which limit ended a goal whose status is budgetExhausted.
	LimitReached GoalLimit `json:"limitReached,omitempty"`
	// RunID is the latest segment.
	RunID string `json:"runId,omitempty"`
	// Epoch counts the resumes. Each has a workflow of its own, and those before it have no say.
	Epoch     int       `json:"epoch"`
	CreatedAt time.Time `json:"createdAt"`
}

// WorkflowID is that of the goal's current workflow.
func (g Goal) WorkflowID() string { return fmt.Sprintf("goal-%s-%d", g.ID, g.Epoch) }

// Ended reports whether the goal is neither active nor paused.
func (g Goal) Ended() bool { return g.Status != Active && g.Status != Paused }

// Resumable reports whether the goal may still have runs: it is neither completed nor cancelled.
func (g Goal) Resumable() bool { return g.Status != Completed && g.Status != Cancelled }

// Outcome is the goal's status for people, which tells a limit on runs or days from a spent budget.
func (g Goal) Outcome() string {
	switch g.LimitReached {
	case RunsLimit:
		return "runLimitReached"
	case DaysLimit:
		return "deadlineReached"
	default:
		return string(g.Status)
	}
}

// Ruling is the supervisor's decision: another segment while Status is Active, and otherwise the goal's end.
type Ruling struct {
	Status Status `json:"status"`
	Reason string `json:"reason,omitempty"`
	// LimitReached goes with the status BudgetExhausted.
	LimitReached GoalLimit `json:"limitReached,omitempty"`
	// AllowanceMicros is what the next segment may spend.
	AllowanceMicros int64 `json:"allowanceMicros,omitempty"`
}

// Count adds a segment that has ended. Reaching its own ceiling is no failure.
func (t *Tally) Count(segment run.Log) {
	t.Segments++
	t.BadSegments++
	if segment.Delivered || (segment.ErrorFamily == run.BudgetExceeded && segment.ErrorCode != run.CodeMonthlyBudget) {
		t.BadSegments = 0
	}
}

// Rule decides what follows the last segment, which is zero before the first.
func (t Tally) Rule(limits Limits, last run.Log, now time.Time) Ruling {
	left := limits.BudgetCents*run.MicrosPerCent - t.SpentMicros
	switch {
	case last.GoalResult != "":
		return Ruling{Status: Completed, Reason: last.GoalResult}
	case last.StoppedBy != "":
		return Ruling{Status: Paused, Reason: last.Summary}
	case t.BadSegments >= MaxBadSegments:
		return Ruling{Status: Failed, Reason: fmt.Sprintf("%d segments in a row failed or were empty. The last: %s", t.BadSegments, last.Summary)}
	case left <= 0:
		return Ruling{Status: BudgetExhausted, LimitReached: BudgetLimit, Reason: "It has spent its " + run.Dollars(limits.BudgetCents*run.MicrosPerCent) + "."}
	case limits.MaxRuns > 0 && t.Segments >= limits.MaxRuns:
		return Ruling{Status: BudgetExhausted, LimitReached: RunsLimit, Reason: fmt.Sprintf("It has reached its --max of %d.", limits.MaxRuns)}
	case !limits.Deadline.IsZero() && !now.Before(limits.Deadline):
		return Ruling{Status: BudgetExhausted, LimitReached: DaysLimit, Reason: "Its days are over."}
	}
	return Ruling{Status: Active, AllowanceMicros: min(left, SegmentCents*run.MicrosPerCent)}
}
