package run

import (
	"fmt"
	"math"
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

// Tokens counts what a model read and wrote. Input leaves out the cached tokens.
type Tokens struct {
	Input      int64 `json:"inputTokens"`
	Output     int64 `json:"outputTokens"`
	CacheRead  int64 `json:"cacheReadTokens"`
	CacheWrite int64 `json:"cacheWriteTokens"`
}

// Usage is tokens and their cost in whole micro-dollars.
type Usage struct {
	Tokens
	CostMicros int64 `json:"costMicros"`
	// Estimated is set when a price or a token count had to be guessed.
	Estimated bool `json:"costEstimated,omitempty"`
}

// Add returns the sum of two usages.
func (u Usage) Add(v Usage) Usage {
	return Usage{
		Tokens: Tokens{
			Input: u.Input + v.Input, Output: u.Output + v.Output,
			CacheRead: u.CacheRead + v.CacheRead, CacheWrite: u.CacheWrite + v.CacheWrite,
		},
		CostMicros: u.CostMicros + v.CostMicros,
		Estimated:  u.Estimated || v.Estimated,
	}
}

// Sub returns u less v.
func (u Usage) Sub(v Usage) Usage {
	return u.Add(Usage{Tokens: Tokens{-v.Input, -v.Output, -v.CacheRead, -v.CacheWrite}, CostMicros: -v.CostMicros})
}

// Ceiling bounds what is spent from one pot. A chain has a pot of its own, unless it is part of a goal or an
// orchestration. Subagents, and the runs that a run wakes, spend from its pot too. The zero value bounds nothing.
type Ceiling struct {
	BudgetID string `json:"pot"`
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
	return Ceiling{BudgetID: c.BudgetID, AllowanceMicros: c.WholeMicros}
}

// Exceeded returns the failure of a run whose pot has spent this much, if that is all that it may.
func (c Ceiling) Exceeded(spent int64) *Failure {
	if c.BudgetID == "" || spent-c.FloorMicros < c.AllowanceMicros {
		return nil
	}
	return Failf(BudgetExceeded, "%s is spent, and the ceiling is %s.", Dollars(spent-c.FloorMicros), Dollars(c.AllowanceMicros))
}

// Near reports whether it is time to wrap up.
func (c Ceiling) Near(spent int64) bool {
	return (spent-c.FloorMicros)*100 >= c.AllowanceMicros*WrapUpPercent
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

// WrapUpPercent is the share of a goal segment's allowance at which its agent is told to finish up.
const WrapUpPercent = 80
