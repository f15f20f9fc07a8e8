package driver

import (
	"context"
	"fmt"
	"strings"

	"github.com/dispatch/dispatch/internal/agent/adapter"
	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/run"
)

// steer is a message for an agent that is already at work, with the event that records it in the run's log.
type steer struct {
	message adapter.Message
	event   run.Event
	// queued is set for a person's message, which has yet to be composed.
	queued *run.Message
}

// messageKey is the key under which a message is journalled.
func messageKey(id string) string { return "message " + id }

func (s *state) messageSent(id string) bool { return s.sent[messageKey(id)] }

// sendMessage sends the agent a message. event may be nil.
func (d *driver) sendMessage(message adapter.Message, event *run.Event) error {
	return d.send(messageKey(message.ID), note{Command: &adapter.Command{Message: &message}, Event: event}, nil)
}

func (d *driver) sendSteer(ctx context.Context, next steer) (err error) {
	if next.queued != nil {
		// A person's message may be just what an agent that had given up was lacking.
		if err := runs.RecordDeliverables(ctx, d.DB, d.RunID, func(handed *run.Deliverables) error { handed.GaveUp = ""; return nil }); err != nil {
			return fmt.Errorf("prepare the run for a message: %w", err)
		}
	}
	if next.queued != nil && d.Compose != nil {
		if next.message, err = d.Compose(ctx, *next.queued); err != nil {
			return fmt.Errorf("prepare a message for the agent: %w", err)
		}
	}
	return d.sendMessage(next.message, &next.event)
}

// nextSteer returns the most urgent message that the agent has yet to be sent, or nil. People's messages come before Dispatch's own.
// Each of Dispatch's has an id that is derived from the run and its cause, so that no driver sends it a second time.
func (d *driver) nextSteer() *steer {
	for _, source := range []func() *steer{d.queuedSteer, d.pastSteer, d.hookSteer, d.limitSteer, d.diskSteer, d.wrapUpSteer, d.loopSteer} {
		if next := source(); next != nil {
			return next
		}
	}
	return nil
}

// queuedSteer returns the oldest queued message. It skips the run's task, which is delivered in the opening.
func (d *driver) queuedSteer() *steer {
	for _, message := range d.queued {
		if message.ID == d.run.MessageID || d.messageSent(message.ID) {
			continue
		}
		return &steer{
			message: adapter.Message{ID: message.ID, Text: message.Spoken()},
			event:   run.Debug(run.CodeSteer, "%s: %s", message.Author, run.Headline(message.Text, 200)),
			queued:  &message,
		}
	}
	return nil
}

// diskSteer passes on the disk watcher's warning that the run is near its disk limit.
func (d *driver) diskSteer() *steer {
	id := run.DerivedID(d.RunID, "disk warning")
	if d.run.DiskWarning == "" || d.messageSent(id) {
		return nil
	}
	return &steer{
		message: adapter.Message{ID: id, Text: d.run.DiskWarning},
		event:   run.Debug(run.CodeGuard, "told the agent: %s", d.run.DiskWarning),
	}
}

// wrapUpSteer tells the agent of a goal that the budget of this segment is nearly spent.
func (d *driver) wrapUpSteer() *steer {
	const text = "This segment's budget is nearly spent. Start nothing new: bring the files to a sound state, " +
		"say what is done and what is next, and stop."
	id := run.DerivedID(d.RunID, "wrap up")
	if !d.run.WrapUp || d.messageSent(id) {
		return nil
	}
	return &steer{
		message: adapter.Message{ID: id, Text: text},
		event:   run.Debug(run.CodeWrapUp, "%d%% of the segment's budget is spent: told the agent to wrap up", run.WrapUpPercent),
	}
}

// mayYield reports whether the agent's turn can be cut short with nothing lost, so that it takes a message sooner.
// That is so while it waits at a gate, no tool is at work, and no person has been asked for an answer or has paused the run.
func (d *driver) mayYield() bool {
	personInvolved := len(d.approvals) > 0 || len(d.asked) > 0 || !d.run.May(run.OpCallTool)
	return d.habits().Yields && len(d.gates) > 0 && !d.toolAtWork() && !personInvolved
}

// sendYield asks the agent to cut its turn short. The key names the gate at which it waits, so it is asked once for each.
func (d *driver) sendYield() error {
	return d.send("yield "+d.gates[0].ID, note{Command: &adapter.Command{Yield: true}}, nil)
}

// remindOrFinish handles an agent that has ended its turn. Some modes require it to call certain tools before it stops.
// If it has not, it is reminded once. Otherwise it has finished, unless a repo's hook or the run's check says that it has not.
func (d *driver) remindOrFinish(ctx context.Context) (acted bool, err error) {
	// The run is read afresh, since tool calls change it without notifying the driver.
	r, err := d.DB.Run(ctx, d.RunID)
	if err != nil {
		return false, fmt.Errorf("read the run: %w", err)
	}
	modelCalls, err := d.DB.Calls(ctx, d.RunID)
	if err != nil {
		return false, fmt.Errorf("read the run's model calls: %w", err)
	}
	last := lastModelCall(modelCalls, r.Model)
	modelGaveUp := d.idle.Refused || last.Refused || last.Failure != nil
	missing := strings.Join(r.MissingTools(), " and ")
	id := run.DerivedID(d.RunID, "nudge")
	if modelGaveUp {
		return true, d.sendFinish(run.Ending{})
	}
	if missing == "" || d.messageSent(id) {
		if mayFinish, err := d.beforeStop(); !mayFinish || err != nil {
			return false, err
		}
		if r.GaveUp == "" {
			if mayFinish, err := d.awaitCheck(); !mayFinish || err != nil {
				return false, err
			}
		}
		return true, d.sendFinish(run.Ending{})
	}
	event := run.Debug(run.CodeNudge, "the agent stopped without calling %s: reminded it once", missing)
	reminder := adapter.Message{ID: id, Text: "You stopped without calling " + missing + ". Nothing is delivered until you do. Call it now."}
	return true, d.sendMessage(reminder, &event)
}
