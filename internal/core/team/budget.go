package team

import (
	"cmp"
	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/run"
	"strings"
)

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
	Lifecycle automation.Status `json:"lifecycle"`
}

// StandingOf compares an agent's spend with its linked policy, or else its own figure. Zero is no limit.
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

func (s Standing) reached(percent int) bool {
	return s.Budget.MonthlyCents > 0 && s.SpentMicros*100 >= s.Budget.MonthlyCents*run.MicrosPerCent*int64(percent)
}

// Warned reports whether the soft threshold has been crossed.
func (s Standing) Warned() bool { return s.reached(cmp.Or(s.Budget.SoftPercent, 80)) }

func (s Standing) String() string {
	if s.Budget.MonthlyCents == 0 {
		return run.Dollars(s.SpentMicros)
	}
	return run.Dollars(s.SpentMicros) + " of " + run.Dollars(s.Budget.MonthlyCents*run.MicrosPerCent)
}
