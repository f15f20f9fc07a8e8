package driver

import (
	"context"
	"fmt"
	"strconv"

	"github.com/dispatch/dispatch/internal/agent/adapter"
	"github.com/dispatch/dispatch/internal/core/run"
)

// checkJob is a run of the check. outputs is the agent's count of outputs when it began, which tells whether the agent has worked on since.
type checkJob struct {
	*job[checkOutcome]
	outputs int
}

type checkOutcome struct {
	failure string
	err     error
}

// awaitCheck runs the check of an agent that has ended its turn, and reports whether the agent may finish.
// If the check fails, and the agent has rounds left, it is sent the output instead.
func (d *driver) awaitCheck() (mayFinish bool, err error) {
	if d.Check == nil {
		return true, nil
	}
	if d.checking != nil && !d.checking.finished() {
		return false, nil
	}
	if d.checking == nil || d.checking.outputs != d.outputs {
		d.checking = &checkJob{outputs: d.outputs, job: startJob(&d.jobs, func(ctx context.Context) checkOutcome {
			failure, err := d.Check(ctx)
			return checkOutcome{failure: failure, err: err}
		})}
		return false, nil
	}
	outcome := d.checking.result
	if outcome.err != nil {
		return false, fmt.Errorf("check the agent's work: %w", outcome.err)
	}
	messageID := func(round int) string { return run.DerivedID(d.RunID, "check", strconv.Itoa(round)) }
	round := 1
	for d.messageSent(messageID(round)) {
		round++
	}
	if outcome.failure == "" || round > run.MaxCheckFixes {
		return true, nil
	}
	d.checking = nil
	event := run.Debug(run.CodeCheck, "Sent the failure back to the agent (%d of %d).", round, run.MaxCheckFixes)
	text := outcome.failure + "\n\nFind the cause and fix it, without weakening the check. If you cannot, call " + run.ToolGiveUp + "."
	return false, d.sendMessage(adapter.Message{ID: messageID(round), Text: text}, &event)
}
