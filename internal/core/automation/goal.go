package automation

import (
	"fmt"
	"time"

	"github.com/dispatch/dispatch/internal/core/run"
)

const (
	// SegmentCents is the most that one run of a goal may spend.
	SegmentCents = 500
	// GoalCents is the budget of a goal that is given none.
	GoalCents = 5000
	// MaxBadSegments is how many runs in a row may fail or deliver nothing before their goal fails.
	MaxBadSegments = 3
)

// Status is the state of a goal or an orchestration.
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

// Limits say when a goal must stop. A zero MaxRuns or Deadline means no such limit.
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

// Tally is what a goal has used so far. The goal's workflow updates it after each segment.
type Tally struct {
	SpentMicros int64 `json:"spentMicros"`
	Segments    int   `json:"segments"`
	// BadSegments counts the segments in a row, up to the latest, that failed or delivered nothing.
	BadSegments int `json:"badSegments,omitempty"`
}

// Goal is work that one agent pursues by itself in one space, until it is done or reaches a limit.
// It takes a series of runs, which are called its segments.
type Goal struct {
	ID          string `json:"id"`
	WorkspaceID string `json:"workspaceId"`
	SpaceID     string `json:"spaceId"`
	SpaceName   string `json:"spaceName"`
	AgentName   string `json:"agentName"`
	Text        string `json:"text"`
	// Loop is set for a /loop, whose segments each refine the result of the one before.
	Loop bool `json:"loop,omitempty"`
	// Check is a command that must succeed before the agent may declare the goal complete.
	Check string `json:"check,omitempty"`
	Limits
	Tally
	Status Status `json:"status"`
	Reason string `json:"reason,omitempty"`
	// LimitReached says which limit ended a goal whose status is budgetExhausted.
	LimitReached GoalLimit `json:"limitReached,omitempty"`
	// RunID is the latest segment.
	RunID string `json:"runId,omitempty"`
	// Epoch counts how often the goal has been resumed. Each resume starts a new workflow,
	// and whatever a workflow of an earlier epoch still decides is ignored.
	Epoch     int       `json:"epoch"`
	CreatedAt time.Time `json:"createdAt"`
}

// WorkflowID returns the id of the goal's current workflow.
func (g Goal) WorkflowID() string { return fmt.Sprintf("goal-%s-%d", g.ID, g.Epoch) }

// ActiveIn reports whether the goal is active, and is still run by the workflow of this epoch.
func (g Goal) ActiveIn(epoch int) bool { return g.Status == Active && g.Epoch == epoch }

// Ended reports whether the goal is neither active nor paused.
func (g Goal) Ended() bool { return g.Status != Active && g.Status != Paused }

// Resumable reports whether the goal may still have runs: it is neither completed nor cancelled.
func (g Goal) Resumable() bool { return g.Status != Completed && g.Status != Cancelled }

// Outcome returns the status to show to people. Unlike Status, it tells a limit on runs or days apart from a spent budget.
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

// Ruling is the decision on what a goal does next. With the status Active it runs another segment. With any other it ends or pauses.
type Ruling struct {
	Status Status `json:"status"`
	Reason string `json:"reason,omitempty"`
	// LimitReached is set if the status is BudgetExhausted.
	LimitReached GoalLimit `json:"limitReached,omitempty"`
	// AllowanceMicros is what the next segment may spend.
	AllowanceMicros int64 `json:"allowanceMicros,omitempty"`
}

// Count adds a segment that has ended to the tally.
func (t *Tally) Count(segment run.Log) {
	t.Segments++
	// A segment that works until its allowance is spent has not failed: that is how a long goal is divided.
	spentAllowance := segment.ErrorFamily == run.BudgetExceeded && segment.ErrorCode != run.CodeMonthlyBudget
	if segment.Delivered || spentAllowance {
		t.BadSegments = 0
	} else {
		t.BadSegments++
	}
}

// Rule decides what a goal does after its latest segment. Before the first segment, last is the zero Log.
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
