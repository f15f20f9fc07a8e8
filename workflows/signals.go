package workflows

import (
	"fmt"
	"slices"

	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/workflow"

	"github.com/dispatch/dispatch/internal/temporal/contract"
)

// signals writes each signal as a row. From there it takes the same way as the CLI's commands.
// It is an interceptor because channels keep only the order within one name, and a pause must not overtake a resume.
type signals struct {
	interceptor.WorkflowInboundInterceptorBase
	// unwritten holds the names of the signals that have arrived, oldest first.
	unwritten []string
}

type watchSignals struct {
	interceptor.WorkerInterceptorBase
}

func (*watchSignals) InterceptWorkflow(_ workflow.Context, next interceptor.WorkflowInboundInterceptor) interceptor.WorkflowInboundInterceptor {
	return &signals{WorkflowInboundInterceptorBase: interceptor.WorkflowInboundInterceptorBase{Next: next}}
}

type signalsKey struct{}

func (s *signals) ExecuteWorkflow(ctx workflow.Context, in *interceptor.ExecuteWorkflowInput) (any, error) {
	return s.Next.ExecuteWorkflow(workflow.WithValue(ctx, signalsKey{}, s), in)
}

func signalsOf(ctx workflow.Context) *signals { return ctx.Value(signalsKey{}).(*signals) }

func (s *signals) HandleSignal(ctx workflow.Context, in *interceptor.HandleSignalInput) error {
	if slices.Contains([]string{contract.SignalSteer, contract.SignalPause, contract.SignalResume}, in.SignalName) {
		s.unwritten = append(s.unwritten, in.SignalName)
	}
	return s.Next.HandleSignal(ctx, in)
}

func (s *signals) serve(ctx workflow.Context, runID string) {
	workflow.Go(ctx, func(ctx workflow.Context) {
		for count := 1; workflow.Await(ctx, func() bool { return len(s.unwritten) > 0 }) == nil; count++ {
			var signal contract.Signal
			if name := s.unwritten[0]; workflow.GetSignalChannel(ctx, name).ReceiveAsync(&signal) {
				order := contract.Order{RunID: runID, Signal: name, Text: signal.Text, Key: fmt.Sprint(workflow.GetInfo(ctx).FirstRunID, " ", count)}
				if err := local(ctx, contract.Control, order, nil); err != nil {
					workflow.GetLogger(ctx).Warn("a signal was refused", "signal", name, "error", err)
				}
			}
			s.unwritten = s.unwritten[1:]
		}
	})
}

// drain waits until every signal that has arrived is written, so that none is lost with the workflow's end.
func (s *signals) drain(ctx workflow.Context) error {
	return workflow.Await(ctx, func() bool { return len(s.unwritten) == 0 })
}
