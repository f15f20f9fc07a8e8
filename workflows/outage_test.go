package workflows

import (
	"context"
	"errors"
	"testing"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/dispatch/dispatch/internal/temporal/contract"
)

// Each attempt of a local activity keeps a workflow task open, or sets a timer, and so adds to the history.
// An ordinary activity adds the same few events however often it is retried.
func TestAFollowUpOutlastsADayWithoutTheDatabase(t *testing.T) {
	env := skippingTime()
	back := env.Now().Add(24 * time.Hour)
	var localAttempts, fired int
	scheduled := map[string]bool{}
	env.RegisterActivityWithOptions(func(ctx context.Context, _ contract.Due) (contract.Due, error) {
		if info := activity.GetInfo(ctx); info.IsLocalActivity {
			localAttempts++
		} else {
			scheduled[info.ActivityID] = true
		}
		if env.Now().Before(back) {
			return contract.Due{}, errors.New("connection refused")
		}
		fired++
		return contract.Due{}, nil
	}, activity.RegisterOptions{Name: contract.FireFollowUp.Name()})

	env.ExecuteWorkflow(FollowUp, contract.Due{ID: "follow-up", At: env.Now().Add(time.Minute)})

	if err := env.GetWorkflowError(); err != nil || fired != 1 {
		t.Errorf("the follow-up fired %d times: %v", fired, err)
	}
	if localAttempts > maxLocalAttempts || len(scheduled) != 1 {
		t.Errorf("the history has %d local attempts and %d activities", localAttempts, len(scheduled))
	}
}

func TestAFinalErrorIsNotTriedAgain(t *testing.T) {
	for _, outage := range []int{0, maxLocalAttempts + 3} {
		env, calls := skippingTime(), 0
		env.RegisterActivityWithOptions(func(context.Context, string) error {
			calls++
			if calls <= outage {
				return errors.New("connection refused")
			}
			return temporal.NewNonRetryableApplicationError("no such run", contract.InvalidRequest, nil)
		}, activity.RegisterOptions{Name: "Step"})

		env.ExecuteWorkflow(func(ctx workflow.Context) error { return unwrapActivityError(takeStep(ctx)) })

		refused, ok := errors.AsType[*temporal.ApplicationError](env.GetWorkflowError())
		if !ok || refused.Type() != contract.InvalidRequest || calls != outage+1 {
			t.Errorf("after an outage of %d calls, %d calls gave %v", outage, calls, env.GetWorkflowError())
		}
	}
}

func TestAWebhookOutlastsDaysWithoutTheDatabase(t *testing.T) {
	env, posted := skippingTime(), 0
	back := env.Now().Add(60 * time.Hour)
	env.RegisterActivityWithOptions(func(context.Context, contract.Firing) error {
		if env.Now().Before(back) {
			return temporal.NewApplicationError("connection refused", contract.DatabaseAway)
		}
		posted++
		return nil
	}, activity.RegisterOptions{Name: contract.PostWebhook.Name()})

	env.ExecuteWorkflow(Webhook, contract.Firing{})

	if err := env.GetWorkflowError(); err != nil || posted != 1 {
		t.Errorf("the event was posted %d times: %v", posted, err)
	}
}
