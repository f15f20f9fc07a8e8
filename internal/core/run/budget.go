package run

import (
	"fmt"
	"math"
)

// MicrosPerCent converts between cents, in which people set budgets, and micro-dollars, in which cost is metered.
const MicrosPerCent = 10_000

// WrapUpPercent is the share of its allowance at which the agent of a goal's segment is told to finish.
const WrapUpPercent = 80

const (
	microsPerDollar = 100 * MicrosPerCent
	// maxBudgetCents is ten million dollars.
	maxBudgetCents = 1_000_000_000
)

// Dollars formats micro-dollars for people. A sum below ten cents gets four decimals.
func Dollars(micros int64) string {
	dollars := float64(micros) / microsPerDollar
	if micros > 0 && micros < 10*MicrosPerCent {
		return fmt.Sprintf("$%.4f", dollars)
	}
	return fmt.Sprintf("$%.2f", dollars)
}

// Cents converts a budget that a person gave in dollars. Zero means no budget.
func Cents(dollars float64) (int64, error) {
	inRange := dollars >= 0.01 && dollars <= maxBudgetCents/100
	if dollars != 0 && !inRange {
		return 0, Invalidf("a budget must be from 0.01 to 10000000 dollars")
	}
	return int64(math.Round(dollars * 100)), nil
}

// Ceiling limits what a run may spend. The zero value sets no limit.
//
// Spending is counted by budget, and several runs can share one. A chain has a budget of its own, unless it is part
// of a goal or an orchestration. A run's subagents, and the runs that it causes, spend from its budget too.
type Ceiling struct {
	BudgetID string `json:"pot"`
	// FloorMicros is how much of the budget had been spent when this allowance was granted.
	FloorMicros int64 `json:"floorMicros,omitempty"`
	// AllowanceMicros is how much may be spent on top of FloorMicros.
	AllowanceMicros int64 `json:"allowanceMicros"`
	// WholeMicros is set for a goal's segment. It is the goal's whole budget, of which the allowance is one share.
	WholeMicros int64 `json:"wholeMicros,omitempty"`
}

// inherited returns the ceiling of the runs that a run with this ceiling causes. Those can outlast a goal's segment,
// so the goal's whole budget limits them, and not the segment's share.
func (c Ceiling) inherited() Ceiling {
	if c.WholeMicros == 0 {
		return c
	}
	return Ceiling{BudgetID: c.BudgetID, AllowanceMicros: c.WholeMicros}
}

// Exceeded returns the failure with which the run must end if its allowance is used up, and otherwise nil.
// spent is the total of the budget, in micro-dollars.
func (c Ceiling) Exceeded(spent int64) *Failure {
	used := spent - c.FloorMicros
	if c.BudgetID == "" || used < c.AllowanceMicros {
		return nil
	}
	return Failf(BudgetExceeded, "%s is spent, and the ceiling is %s.", Dollars(used), Dollars(c.AllowanceMicros))
}

// Near reports whether at least WrapUpPercent of the allowance is used. spent is as for Exceeded.
func (c Ceiling) Near(spent int64) bool {
	used := spent - c.FloorMicros
	return used*100 >= c.AllowanceMicros*WrapUpPercent
}
