package adapter

import (
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
)

// maxJoinedBytes is the most text that Deltas joins into one event.
const maxJoinedBytes = 16 << 10

// Deltas joins consecutive pieces of a reply's text, or of its thinking, into one event. A fast model sends many
// at once, and each event has a cost of its own in the journal, in the database and for every follower.
//
// It never waits for more: its user calls Flush before doing anything that may block. The zero value holds nothing.
type Deltas struct {
	// first is the first piece that is held. The joined event has its type, reply and time.
	first run.Event
	text  strings.Builder
}

// Add takes the next event of a run, of any type. It passes to emit, in order, what can no longer be joined to a later one.
func (d *Deltas) Add(event run.Event, emit func(run.Event)) {
	if !isDelta(event) {
		d.Flush(emit)
		emit(event)
		return
	}
	continues := event.Type == d.first.Type && event.Reply == d.first.Reply
	if !continues || d.text.Len()+len(event.Text) > maxJoinedBytes {
		d.Flush(emit)
		d.first = event
	}
	d.text.WriteString(event.Text)
}

// Flush passes the pieces that are held to emit, as one event.
func (d *Deltas) Flush(emit func(run.Event)) {
	if d.first.Type == "" {
		return
	}
	joined := d.first
	joined.Text = d.text.String()
	*d = Deltas{}
	emit(joined)
}

// isDelta reports whether an event is a piece of text or thinking, and says nothing else that joining would lose.
func isDelta(event run.Event) bool {
	isText := event.Type == run.EventText || event.Type == run.EventThinking
	isLabelled := event.Voids != "" || event.ID != "" || event.Name != "" || event.Code != "" || event.IsError || event.Partial
	return isText && !isLabelled
}
