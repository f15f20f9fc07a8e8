package workflows

import (
	"fmt"
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/dispatch/dispatch/internal/step"
)

// signals writes each signal as a row. From there it takes the same way as the CLI's commands.
type signals struct {
	channels []workflow.ReceiveChannel
	busy     bool
}

func (s *signals) serve(ctx workflow.Context, runID string) {
	names := []string{step.SignalSteer, step.SignalPause, step.SignalResume}
	for _, name := range names {
		s.channels = append(s.channels, workflow.GetSignalChannel(ctx, name))
	}
	workflow.Go(ctx, func(ctx workflow.Context) {
		selector := workflow.NewSelector(ctx)
		for i, name := range names {
			count := 0
			selector.AddReceive(s.channels[i], func(channel workflow.ReceiveChannel, _ bool) {
				var signal step.Signal
				if !channel.ReceiveAsync(&signal) {
					return
				}
				count++
				order := step.Order{RunID: runID, Signal: name, Text: signal.Text, Key: fmt.Sprint(workflow.GetInfo(ctx).FirstRunID, " ", count)}
				s.busy = true
				if err := local(ctx, step.Control, order, nil); err != nil {
					workflow.GetLogger(ctx).Warn("a signal was refused", "signal", name, "error", err)
				}
				s.busy = false
			})
		}
		for {
			selector.Select(ctx)
		}
	})
}

// drain waits until every signal that has arrived is written, so that none is lost with the workflow's end.
func (s *signals) drain(ctx workflow.Context) error {
	return workflow.Await(ctx, func() bool {
		return !s.busy && !slices.ContainsFunc(s.channels, func(c workflow.ReceiveChannel) bool { return c.Len() > 0 })
	})
}
