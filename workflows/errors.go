package workflows

import (
	"errors"

	"go.temporal.io/sdk/temporal"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/temporal/contract"
)

// isFinal reports whether an activity has marked its error as one that no retry can mend.
func isFinal(err error) bool {
	cause, ok := errors.AsType[*temporal.ApplicationError](err)
	return ok && cause.NonRetryable()
}

// unwrapActivityError strips Temporal's "activity error (type: …)" from an error that the workflow fails with,
// so that the workflow's caller reads the cause first.
func unwrapActivityError(err error) error {
	cause, ok := errors.AsType[*temporal.ApplicationError](err)
	if !ok {
		return err
	}
	return temporal.NewNonRetryableApplicationError(cause.Message(), cause.Type(), nil)
}

// endingOf turns the error that ended an attempt into the cause for the run's log.
// With no error the cause is zero, and what the agent itself did decides the outcome.
func endingOf(err error) run.Ending {
	switch {
	case err == nil:
		return run.Ending{}
	case temporal.IsCanceledError(err):
		return run.Ending{StoppedBy: contract.TemporalUser}
	default:
		return run.Ending{Failure: failureOf(err)}
	}
}

// failureOf restores the run.Failure that an activity returned. It arrives as an application error
// whose type is the failure's family, and whose detail is its code. Any other error is of the unknown family.
func failureOf(err error) *run.Failure {
	cause, ok := errors.AsType[*temporal.ApplicationError](err)
	if !ok {
		return &run.Failure{Family: run.Unknown, Message: err.Error()}
	}
	family := run.Family(cause.Type())
	if family.Validate() != nil {
		family = run.Unknown
	}
	failure := &run.Failure{Family: family, Message: cause.Message()}
	_ = cause.Details(&failure.Code) // An error without details leaves the code empty.
	return failure
}
