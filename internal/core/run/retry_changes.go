package run

import (
	"fmt"
	"strconv"
	"time"
)

// RetryLimits are the limits that a retry gets in place of the failed run's. A limit of zero keeps the old one.
type RetryLimits struct {
	// BudgetCents is what the retry may spend, whatever the failed run has spent.
	BudgetCents int64    `json:"budgetCents,omitempty"`
	Silence     Duration `json:"silence,omitempty"`
	Memory      Size     `json:"memory,omitempty"`
}

// Validate holds the limits to the same ranges as those of a request.
func (l RetryLimits) Validate() error {
	return Request{Prompt: "retry", BudgetCents: l.BudgetCents, Silence: l.Silence, Memory: l.Memory}.Validate()
}

// ApplyTo sets the limits on the first run of a new chain.
func (l RetryLimits) ApplyTo(r *Run) {
	if l.BudgetCents > 0 {
		r.Terms.Ceiling = Ceiling{BudgetID: r.ID, AllowanceMicros: l.BudgetCents * MicrosPerCent}
	}
	if l.Silence > 0 {
		r.Terms.Silence = l.Silence
		r.Terms.UsualSilence = false
	}
	if l.Memory > 0 {
		r.Terms.Memory = l.Memory
	}
}

// Flags returns the flags of `dispatch retry` that ask for these limits, with their values, as words for a shell.
func (l RetryLimits) Flags() []string {
	var words []string
	if l.BudgetCents > 0 {
		words = append(words, "--budget", strconv.FormatFloat(float64(l.BudgetCents)/100, 'f', -1, 64))
	}
	if l.Silence > 0 {
		words = append(words, "--silence", l.Silence.String())
	}
	if l.Memory > 0 {
		words = append(words, "--memory", fmt.Sprintf("%dM", l.Memory>>20))
	}
	return words
}

// doubledLimits returns twice the run's budget and silence limit, as far as a request may go. Remedies suggest them.
func (r Run) doubledLimits() RetryLimits {
	// One model call can take a run well past a small budget.
	budget := max(r.Terms.Ceiling.AllowanceMicros, r.CostMicros)
	return RetryLimits{
		BudgetCents: min(max(2*budget/MicrosPerCent, 1), maxBudgetCents),
		Silence:     Duration(min(2*time.Duration(r.Terms.Silence), MaxSilence)),
	}
}
