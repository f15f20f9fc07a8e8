package workflows

import (
	"fmt"

	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/workflow"

	"github.com/dispatch/dispatch/internal/temporal/contract"
)

// userSignals forwards a workflow's steer, pause and resume signals to the database.
// From there they reach the agent in the same way as the commands of the CLI.
//
// The order matters: a pause must not overtake the resume that was sent before it. Signal channels keep
// the order only among signals of one name, so this is an interceptor, which sees all signals as they arrive.
type userSignals struct {
	interceptor.WorkflowInboundInterceptorBase
	// pending holds the names of the signals that have not been forwarded yet, oldest first.
	// Their payloads are in the signal channels.
	pending []string
}

// signalInterceptor gives each workflow its userSignals.
type signalInterceptor struct {
	interceptor.WorkerInterceptorBase
}

func (*signalInterceptor) InterceptWorkflow(_ workflow.Context, next interceptor.WorkflowInboundInterceptor) interceptor.WorkflowInboundInterceptor {
	return &userSignals{WorkflowInboundInterceptorBase: interceptor.WorkflowInboundInterceptorBase{Next: next}}
}

type userSignalsKey struct{}

// userSignalsOf returns the workflow's userSignals. The worker must have been given Interceptors.
func userSignalsOf(ctx workflow.Context) *userSignals {
	return ctx.Value(userSignalsKey{}).(*userSignals)
}

// ExecuteWorkflow puts s in the workflow's context, for userSignalsOf.
func (s *userSignals) ExecuteWorkflow(ctx workflow.Context, in *interceptor.ExecuteWorkflowInput) (any, error) {
	return s.Next.ExecuteWorkflow(workflow.WithValue(ctx, userSignalsKey{}, s), in)
}

// HandleSignal notes the arrival of a user's signal.
func (s *userSignals) HandleSignal(ctx workflow.Context, in *interceptor.HandleSignalInput) error {
	switch in.SignalName {
	case contract.SignalSteer, contract.SignalPause, contract.SignalResume:
		s.pending = append(s.pending, in.SignalName)
	}
	return s.Next.HandleSignal(ctx, in)
}

// forward passes the signals on in the background, one at a time, for as long as the workflow lives.
func (s *userSignals) forward(ctx workflow.Context, runID string) {
	workflow.Go(ctx, func(ctx workflow.Context) {
		for number := 1; ; number++ {
			if err := workflow.Await(ctx, func() bool { return len(s.pending) > 0 }); err != nil {
				return
			}
			forwardSignal(ctx, runID, s.pending[0], number)
			s.pending = s.pending[1:]
		}
	})
}

// forwardSignal stores the oldest signal of the given name. number is its position among all the user's signals.
func forwardSignal(ctx workflow.Context, runID, name string, number int) {
	var signal contract.Signal
	if !workflow.GetSignalChannel(ctx, name).ReceiveAsync(&signal) {
		return // The SDK has dropped it, because its payload could not be decoded.
	}
	request := contract.ControlRequest{
		RunID:  runID,
		Action: name,
		Text:   signal.Text,
		Key:    fmt.Sprintf("%s %d", workflow.GetInfo(ctx).FirstRunID, number),
	}
	if _, err := local(ctx, contract.Control, request); err != nil {
		workflow.GetLogger(ctx).Warn("a signal was refused", "signal", name, "error", err)
	}
}

// awaitForwarded waits until every signal that has arrived is stored, so that none is lost when the workflow ends.
func (s *userSignals) awaitForwarded(ctx workflow.Context) error {
	return workflow.Await(ctx, func() bool { return len(s.pending) == 0 })
}

// discardSignals empties the channel of a signal that carries no data.
func discardSignals(channel workflow.ReceiveChannel) {
	for channel.Len() > 0 {
		channel.ReceiveAsync(nil)
	}
}
