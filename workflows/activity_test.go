package workflows

import (
	"context"
	"errors"
	"testing"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/dispatch/dispatch/internal/temporal/contract"
)

func TestLocalStepsPersist(t *testing.T) {
	for name, c := range map[string]struct {
		failure error
		times   int
	}{
		"ten minutes without the database": {errors.New("connection refused"), 600},
		"a worker that stops":              {temporal.NewCanceledError(), 1},
	} {
		t.Run(name, func(t *testing.T) {
			env, calls := skippingTime(), 0
			env.RegisterActivityWithOptions(func(context.Context, string) error {
				if calls++; calls <= c.times {
					return c.failure
				}
				return nil
			}, activity.RegisterOptions{Name: "Step"})
			env.ExecuteWorkflow(takeStep)
			if err := env.GetWorkflowError(); err != nil || calls != c.times+1 {
				t.Errorf("after %d calls: %v", calls, err)
			}
		})
	}
}

// takeStep is a workflow of one local step, which the test registers as "Step".
func takeStep(ctx workflow.Context) error {
	_, err := local(ctx, contract.Activity[string, contract.None]("Step"), "")
	return err
}
