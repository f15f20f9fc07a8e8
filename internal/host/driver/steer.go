package driver

import (
	"context"
	"strings"

	"github.com/dispatch/dispatch/internal/agent/adapter"
	"github.com/dispatch/dispatch/internal/core/run"
)

func messageKey(id string) string { return "message " + id }

func (d *driver) say(message adapter.Message, event *run.Event) error {
	return d.send(messageKey(message.ID), note{Command: &adapter.Command{Message: &message}, Event: event}, nil)
}

// nextSteer returns the next queued message, or the way out of a loop. The event is nil if neither is due.
func (d *driver) nextSteer() (adapter.Message, *run.Event) {
	for _, m := range d.queued {
		if m.ID != d.run.MessageID && !d.sent[messageKey(m.ID)] {
			event := run.Debug(run.CodeSteer, "%s: %s", m.Author, run.Headline(m.Text, 200))
			return adapter.Message{ID: m.ID, Text: m.Spoken()}, &event
		}
	}
	if notice, event := d.limitNotice(); event != nil {
		return notice, event
	}
	if id := run.DerivedID(d.RunID, "disk warning"); d.run.DiskWarning != "" && !d.sent[messageKey(id)] {
		event := run.Debug(run.CodeGuard, "told the agent: %s", d.run.DiskWarning)
		return adapter.Message{ID: id, Text: d.run.DiskWarning}, &event
	}
	if id := run.DerivedID(d.RunID, "wrap up"); d.run.WrapUp && !d.sent[messageKey(id)] {
		event := run.Debug(run.CodeWrapUp, "%d%% of the segment's budget is spent: told the agent to wrap up", run.WrapUpPercent)
		return adapter.Message{ID: id, Text: "This segment's budget is nearly spent. Start nothing new: bring the files to a sound state, " +
			"say what is done and what is next, and stop."}, &event
	}
	return d.loopWarning()
}

// mayYield reports whether the turn can be cut short with nothing lost: the agent
// waits at a gate, no tool is at work, and no human has been asked or has paused it.
func (d *driver) mayYield() bool {
	for _, call := range d.calls {
		if call.allowed {
			return false
		}
	}
	return d.habits().Yields && len(d.gates) > 0 && len(d.approvals)+len(d.asked) == 0 && d.run.PausedBy == ""
}

// withdraw closes a gate of a turn that is being cut short. That is no denial.
func (d *driver) withdraw(gate adapter.Gate) error {
	return d.send("answer "+gate.ID, note{Command: &adapter.Command{Answer: &adapter.Answer{GateID: gate.ID}}}, nil)
}

// nudgeOrFinish handles an agent that has stopped: it gets one reminder of a call that it owes, and no second.
func (d *driver) nudgeOrFinish(ctx context.Context) error {
	r, err := d.DB.Run(ctx, d.RunID)
	if err != nil {
		return err
	}
	calls, err := d.DB.Calls(ctx, d.RunID)
	if err != nil {
		return err
	}
	last := lastCall(calls, r.Model)
	id, missing := run.DerivedID(d.RunID, "nudge"), strings.Join(r.MissingTools(), " and ")
	if missing == "" || d.idle.Refused || last.Refused || last.Failure != nil || d.sent[messageKey(id)] {
		return d.end(run.Ending{})
	}
	event := run.Debug(run.CodeNudge, "the agent stopped without calling %s: reminded it once", missing)
	return d.say(adapter.Message{ID: id, Text: "You stopped without calling " + missing + ". Nothing is delivered until you do. Call it now."}, &event)
}
