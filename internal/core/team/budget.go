package team

import (
	"cmp"
	"strings"

	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/run"
)

// defaultSoftPercent is the warning threshold of a budget that sets none.
const defaultSoftPercent = 80

// BudgetPolicy is a named monthly budget that several agents can use. They do not share the amount: each may spend all of it.
type BudgetPolicy struct {
	Name         string `json:"name"`
	MonthlyCents int64  `json:"monthlyCents"`
	// SoftPercent is the share of the budget at which a warning is recorded. Zero means 80.
	SoftPercent int `json:"softPercent,omitempty"`
	// Enforce refuses new runs of an agent that has spent the whole budget. Without it, that is only reported.
	Enforce bool `json:"enforce,omitempty"`
}

// Standing is what an agent or a workspace has spent this month, together with its budget.
type Standing struct {
	Budget      BudgetPolicy `json:"budget,omitzero"`
	SpentMicros int64        `json:"monthMicros"`
	// Lifecycle is Paused while the budget is spent, and otherwise Active. It is computed and never stored,
	// so a new month or a higher budget makes the agent active again.
	Lifecycle automation.Status `json:"lifecycle"`
}

// StandingOf compares an agent's spend with the budget policy that it names, or else with its own MonthlyCents.
// A budget of zero is no limit.
func StandingOf(workspace Workspace, agent Agent, spentMicros int64) Standing {
	s := Standing{Budget: BudgetPolicy{MonthlyCents: agent.MonthlyCents}, SpentMicros: spentMicros, Lifecycle: automation.Active}
	for _, policy := range workspace.Budgets {
		if strings.EqualFold(policy.Name, agent.BudgetPolicy) {
			s.Budget = policy
		}
	}
	if s.reached(100) {
		s.Lifecycle = automation.Paused
	}
	return s
}

// Standing compares the workspace's spend in a month with its ceiling.
func (w Workspace) Standing(spentMicros int64) Standing {
	s := Standing{Budget: BudgetPolicy{MonthlyCents: w.MonthlyCents, Enforce: true}, SpentMicros: spentMicros, Lifecycle: automation.Active}
	if s.reached(100) {
		s.Lifecycle = automation.Paused
	}
	return s
}

// CeilingReached returns the failure of a workspace's runs if this standing of its has reached the ceiling, and otherwise nil.
func (s Standing) CeilingReached(workspace Workspace) *run.Failure {
	if !s.reached(100) {
		return nil
	}
	failure := run.Failf(run.BudgetExceeded, "The workspace %s has spent %s this month, which is its ceiling.", workspace.Name, s)
	failure.Code = run.CodeMonthlyBudget
	return failure
}

// reached reports whether there is a budget, and at least this percentage of it is spent.
func (s Standing) reached(percent int) bool {
	if s.Budget.MonthlyCents <= 0 {
		return false
	}
	return s.SpentMicros*100 >= s.Budget.MonthlyCents*run.MicrosPerCent*int64(percent)
}

// Warned reports whether the spend has reached the warning threshold.
func (s Standing) Warned() bool { return s.reached(cmp.Or(s.Budget.SoftPercent, defaultSoftPercent)) }

// String returns the spend, and the budget if there is one: "$3.00 of $50.00".
func (s Standing) String() string {
	if s.Budget.MonthlyCents == 0 {
		return run.Dollars(s.SpentMicros)
	}
	return run.Dollars(s.SpentMicros) + " of " + run.Dollars(s.Budget.MonthlyCents*run.MicrosPerCent)
}
