package workflows

import (
	"context"
	"slices"
	"testing"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/workflow"

	"github.com/dispatch/dispatch/internal/temporal/contract"
)

func TestSignalsThatPileUpKeepTheirOrder(t *testing.T) {
	env := skippingTime()
	var written []string
	env.RegisterActivityWithOptions(func(_ context.Context, request contract.ControlRequest) error {
		written = append(written, request.Action)
		return nil
	}, activity.RegisterOptions{Name: contract.Control.Name()})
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
		userSignalsOf(ctx).forward(ctx, "run")
		return userSignalsOf(ctx).awaitForwarded(ctx)
	})
	if err := env.GetWorkflowError(); err != nil || !slices.Equal(written, sent) {
		t.Errorf("%q were written: %v", written, err)
	}
}
