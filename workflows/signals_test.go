package workflows

import (
	"context"
	"log/slog"
	"slices"
	"testing"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/testsuite"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/dispatch/dispatch/internal/temporal/contract"
)

func TestSignalsThatPileUpKeepTheirOrder(t *testing.T) {
	var suite testsuite.WorkflowTestSuite
	suite.SetLogger(log.NewStructuredLogger(slog.New(slog.DiscardHandler)))
	env := suite.NewTestWorkflowEnvironment().SetWorkerOptions(worker.Options{Interceptors: Interceptors()})
	var written []string
	env.RegisterActivityWithOptions(func(_ context.Context, order contract.Order) error {
		written = append(written, order.Signal)
		return nil
	}, activity.RegisterOptions{Name: contract.Control})
	sent := []string{contract.SignalPause, contract.SignalResume, contract.SignalSteer, contract.SignalResume, contract.SignalPause}
	env.RegisterDelayedCallback(func() {
		for _, name := range sent {
			env.SignalWorkflow(name, "text")
		}
	}, time.Second)
	env.ExecuteWorkflow(func(ctx workflow.Context) error {
		if err := workflow.Sleep(ctx, time.Minute); err != nil {
			return err
		}
		signalsOf(ctx).serve(ctx, "run")
		return signalsOf(ctx).drain(ctx)
	})
	if err := env.GetWorkflowError(); err != nil || !slices.Equal(written, sent) {
		t.Errorf("%q were written: %v", written, err)
	}
}
