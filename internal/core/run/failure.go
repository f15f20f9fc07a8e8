package run

import (
	"fmt"
	"time"
)

// Failure is why a run, or one model call, went wrong.
type Failure struct {
	Family  Family `json:"family"`
	Code    string `json:"code,omitempty"`
	Message string `json:"message"`
	// RetryAt is the provider's reset time, when that was too far off to wait for in place.
	RetryAt time.Time `json:"retryAt,omitzero"`
}

func (f *Failure) Error() string { return f.Message }

// Failf makes a Failure of the given family.
func Failf(family Family, format string, args ...any) *Failure {
	return &Failure{Family: family, Message: fmt.Sprintf(format, args...)}
}

// FamilyOfStatus classifies a provider's HTTP error status.
func FamilyOfStatus(status int) Family {
	switch {
	case status == 408 || status == 409 || status == 429 || status >= 500:
		return TransientUpstream
	default:
		return Unknown
	}
}

// InvalidError is a mistake in what the user asked for. Trying again cannot help.
type InvalidError struct{ Message string }

func (e *InvalidError) Error() string { return e.Message }

// Invalidf makes an InvalidError. The message names the cause and the remedy.
func Invalidf(format string, args ...any) error {
	return &InvalidError{Message: fmt.Sprintf(format, args...)}
}

// CodeMonthlyBudget marks a run that an enforced monthly budget kept from starting.
const CodeMonthlyBudget = "monthlyBudget"
