package workflows

import (
	"context"
	"errors"
	"log/slog"
	"testing"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/testsuite"
	"go.temporal.io/sdk/workflow"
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
			var suite testsuite.WorkflowTestSuite
			suite.SetLogger(log.NewStructuredLogger(slog.New(slog.DiscardHandler)))
			env, calls := suite.NewTestWorkflowEnvironment(), 0
			env.RegisterActivityWithOptions(func(context.Context, string) error {
				if calls++; calls <= c.times {
					return c.failure
				}
				return nil
			}, activity.RegisterOptions{Name: "Step"})
			env.ExecuteWorkflow(func(ctx workflow.Context) error { return local(ctx, "Step", "", nil) })
			if err := env.GetWorkflowError(); err != nil || calls != c.times+1 {
				t.Errorf("after %d calls: %v", calls, err)
			}
		})
	}
}
