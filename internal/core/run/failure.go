package run

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"
)

// Failure is why a run, or one model call, went wrong.
type Failure struct {
	Family Family `json:"family"`
	// Code is the provider's, the adapter's or Dispatch's own code for the error, if there is one.
	Code    string `json:"code,omitempty"`
	Message string `json:"message"`
	// RetryAt is when the provider's rate limit resets, if that was too far off to keep the agent waiting for it.
	RetryAt time.Time `json:"retryAt,omitzero"`
}

// Error returns the failure's message.
func (f *Failure) Error() string { return f.Message }

// Failf makes a Failure of the given family.
func Failf(family Family, format string, args ...any) *Failure {
	return &Failure{Family: family, Message: fmt.Sprintf(format, args...)}
}

// The codes of failures that Dispatch itself detects.
const (
	// CodeLimit means that a run was ended for going over a resource limit. It is also the code of the error event
	// that reports a limit, whose Name is then the Resource.
	CodeLimit = "limit"
	// CodeDiskFull means that a run was ended because it was filling its host's disk.
	CodeDiskFull = "diskFull"
	// CodeMonthlyBudget means that an enforced monthly budget kept a run from starting, or that its workspace has reached its monthly ceiling.
	CodeMonthlyBudget = "monthlyBudget"
	// CodeSaveFailed means that the agent finished, but its work could not be saved.
	CodeSaveFailed = "saveFailed"
	// CodeKeyMissing means that the run has no credential for its model.
	CodeKeyMissing = "keyMissing"
	// CodeKeyRejected means that the provider did not accept the run's key, token or sign-in.
	CodeKeyRejected = "keyRejected"
)

// CallAfterStop is the gateway's reason for refusing a model call of a run that has been stopped.
const CallAfterStop = "the run has been stopped"

// Family groups failures by what an operator should do about them.
type Family string

// The error families.
const (
	// SilentRun means that the watchdog ended the agent, or that it ended without delivering anything.
	SilentRun Family = "silentRun"
	// ProcessLost means that the agent's process, or its host, vanished.
	ProcessLost Family = "processLost"
	// TransientUpstream means that the provider was rate-limited, overloaded or down.
	TransientUpstream Family = "transientUpstream"
	// SandboxInfrastructure means that provisioning, the sandbox, the launch or the save failed.
	SandboxInfrastructure Family = "sandboxInfrastructure"
	// BudgetExceeded means that the run reached a cost ceiling.
	BudgetExceeded Family = "budgetExceeded"
	// Unknown is every other failure, a rejected key included.
	Unknown Family = "unknown"
)

// remedies tells the user what to do about a failure of each family. RUN stands for the run's short id, and
// RAISED for the flag that doubles the limit which the run has reached.
var remedies = map[Family]string{
	SilentRun:             "See where it hung with `dispatch events RUN`. If the step is just slow, give it longer with `dispatch retry RUN RAISED`.",
	ProcessLost:           "Check the host for a reboot or a lack of memory, then `dispatch retry RUN`.",
	TransientUpstream:     "Check the provider's status and your limits, then `dispatch retry RUN`.",
	SandboxInfrastructure: "Fix the cause (`dispatch doctor` checks the host), then `dispatch retry RUN`.",
	BudgetExceeded:        "The work so far is saved. To go on with a new budget, use `dispatch retry RUN RAISED`.",
	Unknown:               "Fix the cause (`dispatch events RUN` has the details), then `dispatch retry RUN`, with --model if that was wrong.",
}

// Families lists the error families in alphabetical order.
func Families() []Family { return slices.Sorted(maps.Keys(remedies)) }

// Validate checks that the family exists.
func (f Family) Validate() error {
	if _, ok := remedies[f]; !ok {
		return Invalidf("unknown error family %q: choose silentRun, processLost, transientUpstream, sandboxInfrastructure, budgetExceeded or unknown", f)
	}
	return nil
}

// verdict returns the verdict on a run that ended with a failure of this family.
func (f Family) verdict() Verdict {
	verdict := Verdict{Status: Errored, Liveness: Failed, ErrorFamily: f}
	switch f {
	case SilentRun:
		verdict.Liveness = Stalled
	case ProcessLost:
		verdict.Liveness = Dead
	}
	return verdict
}

// FamilyOfStatus classifies a provider's HTTP error status.
func FamilyOfStatus(status int) Family {
	switch {
	case status == http.StatusRequestTimeout, status == http.StatusConflict, status == http.StatusTooManyRequests:
		return TransientUpstream
	case status >= http.StatusInternalServerError:
		return TransientUpstream
	default:
		return Unknown
	}
}

// InvalidError is a mistake in what the user asked for. Trying again cannot help, and its message is shown as it is.
type InvalidError struct {
	Message string
	// Code, if set, becomes the ErrorCode of a run that fails for this reason.
	Code string
}

// Error returns the message for the user.
func (e *InvalidError) Error() string { return e.Message }

// Invalidf makes an InvalidError. The message should name the cause and the remedy.
func Invalidf(format string, args ...any) error {
	return &InvalidError{Message: fmt.Sprintf(format, args...)}
}

// KeyMissingf is Invalidf for a run that has no credential.
func KeyMissingf(format string, args ...any) error {
	return &InvalidError{Message: fmt.Sprintf(format, args...), Code: CodeKeyMissing}
}

// IsInvalid reports whether an error is a *InvalidError.
func IsInvalid(err error) bool {
	_, invalid := errors.AsType[*InvalidError](err)
	return invalid
}
