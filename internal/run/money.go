package run

import (
	"cmp"
	"fmt"
	"math"
	"strings"
)

// MicrosPerCent converts the budgets that people set.
const MicrosPerCent = 10_000

// Dollars writes micro-dollars for people, with more digits for small sums.
func Dollars(micros int64) string {
	if micros > 0 && micros < 100_000 {
		return fmt.Sprintf("$%.4f", float64(micros)/1e6)
	}
	return fmt.Sprintf("$%.2f", float64(micros)/1e6)
}

// Cents converts a budget that a person gave in dollars. Zero stands for none.
func Cents(dollars float64) (int64, error) {
	if dollars == 0 || (dollars >= 0.01 && dollars <= 1e7) {
		return int64(math.Round(dollars * 100)), nil
	}
	return 0, Invalidf("a budget must be from 0.01 to 10000000 dollars")
}

// Ceiling bounds what is spent from one pot. A chain has a pot of its own, unless it is part of a goal or an
// orchestration. Subagents, and the runs that a run wakes, spend from its pot too. The zero value bounds nothing.
type Ceiling struct {
	Pot string `json:"pot"`
	// FloorMicros is what the pot had spent when this allowance was granted.
	FloorMicros     int64 `json:"floorMicros,omitempty"`
	AllowanceMicros int64 `json:"allowanceMicros"`
	// WholeMicros is a goal's budget, of which the allowance is one segment's share.
	WholeMicros int64 `json:"wholeMicros,omitempty"`
}

// inherited is the ceiling of the runs that a run wakes. They outlast a segment, so it is the goal's budget that bounds them.
func (c Ceiling) inherited() Ceiling {
	if c.WholeMicros == 0 {
		return c
	}
	return Ceiling{Pot: c.Pot, AllowanceMicros: c.WholeMicros}
}

// Exceeded returns the failure of a run whose pot has spent this much, if that is all that it may.
func (c Ceiling) Exceeded(spent int64) *Failure {
	if c.Pot == "" || spent-c.FloorMicros < c.AllowanceMicros {
		return nil
	}
	return Failf(BudgetExceeded, "%s is spent, and the ceiling is %s.", Dollars(spent-c.FloorMicros), Dollars(c.AllowanceMicros))
}

// Near reports whether it is time to wrap up.
func (c Ceiling) Near(spent int64) bool {
	return (spent-c.FloorMicros)*100 >= c.AllowanceMicros*WrapUpPercent
}

// BudgetPolicy is a monthly budget that agents can be linked to. Each of them has all of it.
type BudgetPolicy struct {
	Name         string `json:"name"`
	MonthlyCents int64  `json:"monthlyCents"`
	// SoftPercent is where the warning comes: 80 unless set.
	SoftPercent int `json:"softPercent,omitempty"`
	// Enforce keeps an agent that has spent it all from starting runs.
	Enforce bool `json:"enforce,omitempty"`
}

// Standing is an agent's spend this month, against its budget.
type Standing struct {
	Budget      BudgetPolicy `json:"budget,omitzero"`
	SpentMicros int64        `json:"monthMicros"`
	// Lifecycle is paused while the budget is exhausted, so it is active again in a new month or under a higher one.
	Lifecycle Progress `json:"lifecycle"`
}

// StandingOf compares an agent's spend with its linked policy, or else its own figure. Zero is no limit.
func StandingOf(workspace Workspace, agent Agent, spentMicros int64) Standing {
	s := Standing{Budget: BudgetPolicy{MonthlyCents: agent.MonthlyCents}, SpentMicros: spentMicros, Lifecycle: Active}
	for _, policy := range workspace.Budgets {
		if strings.EqualFold(policy.Name, agent.BudgetPolicy) {
			s.Budget = policy
		}
	}
	if s.reached(100) {
		s.Lifecycle = OnHold
	}
	return s
}

func (s Standing) reached(percent int) bool {
	return s.Budget.MonthlyCents > 0 && s.SpentMicros*100 >= s.Budget.MonthlyCents*MicrosPerCent*int64(percent)
}

// Warned reports whether the soft threshold has been crossed.
func (s Standing) Warned() bool { return s.reached(cmp.Or(s.Budget.SoftPercent, 80)) }

func (s Standing) String() string {
	if s.Budget.MonthlyCents == 0 {
		return Dollars(s.SpentMicros)
	}
	return Dollars(s.SpentMicros) + " of " + Dollars(s.Budget.MonthlyCents*MicrosPerCent)
}

// Cost is the spend of one group of model calls.
type Cost struct {
	Group string `json:"group"`
	Calls int64  `json:"calls"`
	// InputTokens includes the cached ones.
	InputTokens  int64 `json:"inputTokens"`
	OutputTokens int64 `json:"outputTokens"`
	CostMicros   int64 `json:"costMicros"`
}
