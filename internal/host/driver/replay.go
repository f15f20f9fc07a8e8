package driver

import (
	"strconv"

	"github.com/dispatch/dispatch/internal/agent/adapter"
	"github.com/dispatch/dispatch/internal/core/run"
)

// Recording is what the driver needs of a replay's recording.
type Recording interface {
	// NoteStep is told how many tool calls the agent has made.
	NoteStep(step int)
	// Playing reports whether the replay has not gone live, and HasTurnsLeft whether the original's agent worked on from here.
	Playing() bool
	HasTurnsLeft() bool
}

// pastSteer returns the next message that the original's agent had got by this step.
func (d *driver) pastSteer() *steer {
	for i, past := range d.PastSteers {
		id := run.DerivedID(d.RunID, "past steer", strconv.Itoa(i))
		if past.AfterStep <= d.tally.Calls && !d.messageSent(id) && d.Recording.Playing() {
			return &steer{
				message: adapter.Message{ID: id, Text: past.Text},
				event:   run.Debug(run.CodeSteer, "from the recording: %s", run.Headline(past.Text, 200)),
			}
		}
	}
	return nil
}

// playOn sends a replay's agent back to work if the original's had more turns, as it does when a message came after it had finished.
func (d *driver) playOn() (acted bool, err error) {
	id := run.DerivedID(d.RunID, "play on", strconv.Itoa(d.outputs))
	if d.Recording == nil || !d.Recording.HasTurnsLeft() || d.messageSent(id) {
		return false, nil
	}
	return true, d.sendMessage(adapter.Message{ID: id, Text: "Go on."}, nil)
}
