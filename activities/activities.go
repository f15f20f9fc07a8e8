// Package activities implements the activities that the package contract declares.
// Each is a thin layer over a service: the rules are in internal/control, and the work on a host in internal/host.
//
// Temporal may run any activity more than once, so each can be repeated safely.
// An error is retried unless markFinal has marked it as one that no retry can mend.
package activities

import (
	"context"
	"errors"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"

	"github.com/dispatch/dispatch/internal/control/automations"
	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/host/intake"
	"github.com/dispatch/dispatch/internal/host/pulls"
	"github.com/dispatch/dispatch/internal/host/runner"
	"github.com/dispatch/dispatch/internal/host/spaces"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/temporal/contract"
)

// Activities holds the services that the activities call.
type Activities struct {
	Runs        *runs.Service
	Automations *automations.Service
	Intake      *intake.Service
	Spaces      *spaces.Manager
	Pulls       *pulls.Service
	Runner      *runner.Runner
	// Orphaned asks the reconciler to look at a run now, because its workflow may be gone.
	Orphaned func(runID string)
}

// Register registers every activity with a worker. It compiles only if each method has the types that the contract gives its name.
func Register(w worker.ActivityRegistry, a *Activities) {
	register(w, contract.Admit, a.Admit)
	registerAction(w, contract.ResolveCredential, a.ResolveCredential)
	registerAction(w, contract.CheckBudget, a.CheckBudget)
	register(w, contract.CheckTurn, a.CheckTurn)
	register(w, contract.CheckBackoff, a.CheckBackoff)
	register(w, contract.Place, a.Place)
	register(w, contract.Provision, a.Provision)
	registerAction(w, contract.Launch, a.Launch)
	registerAction(w, contract.Close, a.Close)
	register(w, contract.Finalize, a.Finalize)
	registerAction(w, contract.Control, a.Control)
	register(w, contract.ProbeStep, a.ProbeStep)
	register(w, contract.AwaitChain, a.AwaitChain)

	register(w, contract.AdmitAttempts, a.AdmitAttempts)
	register(w, contract.RankAttempts, a.RankAttempts)

	register(w, contract.ReadGoal, a.ReadGoal)
	register(w, contract.RuleGoal, a.RuleGoal)
	register(w, contract.Orchestrate, a.Orchestrate)
	registerAction(w, contract.CancelOrchestration, a.CancelOrchestration)
	register(w, contract.FireFollowUp, a.FireFollowUp)
	registerAction(w, contract.CancelFollowUp, a.CancelFollowUp)
	registerAction(w, contract.AfterTicket, a.AfterTicket)
	registerAction(w, contract.FireTrigger, a.FireTrigger)
	registerAction(w, contract.PostWebhook, a.PostWebhook)
	registerAction(w, contract.FailTrigger, a.FailTrigger)

	register(w, contract.AdmitPullRequest, a.AdmitPullRequest)
	register(w, contract.InspectPullRequest, a.InspectPullRequest)
	register(w, contract.PublishPullRequest, a.PublishPullRequest)
	register(w, contract.MergePullRequest, a.MergePullRequest)
	registerAction(w, contract.StopPullRequest, a.StopPullRequest)

	register(w, contract.Format1Identities, a.format1Identities)
	registerAction(w, contract.Format1AwaitTurn, a.format1AwaitTurn)
}

// register registers an activity that has a result. Whatever error it returns goes through markFinal.
func register[In, Out any](w worker.ActivityRegistry, name contract.Activity[In, Out], implementation func(context.Context, In) (Out, error)) {
	w.RegisterActivityWithOptions(func(ctx context.Context, input In) (Out, error) {
		result, err := implementation(ctx, input)
		return result, markFinal(err)
	}, activity.RegisterOptions{Name: name.Name()})
}

// registerAction is register for an activity that has no result.
func registerAction[In any](w worker.ActivityRegistry, name contract.Activity[In, contract.None], implementation func(context.Context, In) error) {
	w.RegisterActivityWithOptions(func(ctx context.Context, input In) error {
		return markFinal(implementation(ctx, input))
	}, activity.RegisterOptions{Name: name.Name()})
}

// markFinal turns an error that no retry can mend into a non-retryable one: a run's failure, a refused request,
// or a record that does not exist. Any other error is taken for an outage, and is left as it is.
func markFinal(err error) error {
	if failure, ok := errors.AsType[*run.Failure](err); ok {
		return temporal.NewNonRetryableApplicationError(failure.Message, string(failure.Family), nil, failure.Code)
	}
	if invalid, refused := errors.AsType[*run.InvalidError](err); refused {
		return temporal.NewNonRetryableApplicationError(err.Error(), contract.InvalidRequest, nil, invalid.Code)
	}
	if errors.Is(err, store.ErrNotFound) {
		return temporal.NewNonRetryableApplicationError(err.Error(), contract.InvalidRequest, nil)
	}
	return err
}
