package driver

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dispatch/dispatch/internal/agent/adapter"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/sandbox/shim/journal"
)

// backlogPatience is how long a run that is being ended may spend on storing the output that it is behind with.
const backlogPatience = 2 * time.Second

// limitState is the part of the journal's fold that is about the run's limits.
type limitState struct {
	// output repeats the shim's count, since a shim of an earlier release has none.
	output    journal.OutputMeter
	resources run.Resources
	// overLimit is set once the agent itself has to end.
	overLimit *run.Failure
	// untold are the hits that the agent has not read of in a tool's result.
	untold []untoldHit

	// endedAt is when this driver first had the shim end the agent with output still unread.
	endedAt time.Time
	// skipped counts the lines that were passed over after backlogPatience.
	skipped int
}

type untoldHit struct {
	text string
	// offset is that of its record, and names it.
	offset int64
}

func (s *state) limitHit(hit journal.LimitHit, at time.Time) {
	s.emit(run.Event{Type: run.EventError, Code: run.CodeLimit, Name: string(hit.Resource), Text: hit.Text}, at)
	switch {
	case !hit.Fatal:
		s.untold = append(s.untold, untoldHit{text: hit.Text, offset: s.offset})
	case s.overLimit == nil:
		s.overLimit = &run.Failure{Family: run.Unknown, Code: run.CodeLimit, Message: hit.Text}
	}
}

// namesLimit reports whether a tool's result has the text that the shim left on the tool's stderr.
// If the model reads that result, it needs no other notice.
func (s *state) namesLimit(result run.Event) bool {
	named := func(hit untoldHit) bool { return strings.Contains(result.Text, hit.text) }
	found := slices.ContainsFunc(s.untold, named)
	if !s.habits().DropsKilledOutput {
		s.untold = slices.DeleteFunc(s.untold, named)
	}
	return found
}

// limitNotice tells the agent of a hit that no tool's result has named, as when the tool ran in the background or
// hid its stderr. The event is nil if none is due.
func (d *driver) limitNotice() (adapter.Message, *run.Event) {
	for _, call := range d.calls {
		if call.allowed {
			return adapter.Message{}, nil // its result may yet name the limit
		}
	}
	for _, hit := range d.untold {
		if id := run.DerivedID(d.RunID, "limit", fmt.Sprint(hit.offset)); !d.sent[messageKey(id)] {
			event := run.Debug(run.CodeGuard, "told the agent of the limit that it hit")
			return adapter.Message{ID: id, Text: hit.text}, &event
		}
	}
	return adapter.Message{}, nil
}

// admitOutput reports whether a line of the agent's is to be decoded and stored.
func (s *state) admitOutput(record journal.Record) bool {
	if hit := s.output.Add(record.Data); hit != nil {
		s.limitHit(*hit, record.Time)
	}
	if s.output.Full() {
		return false
	}
	if s.endedAt.IsZero() || time.Since(s.endedAt) < backlogPatience {
		return true
	}
	if s.offset > s.replayed {
		s.skipped++
	}
	return false
}

// endDespiteBacklog stops the agent now. Otherwise that waits until the note of its end has been read back, which
// lies behind all the output that is still unread.
func (d *driver) endDespiteBacklog() error {
	if !d.endedAt.IsZero() {
		return nil
	}
	d.endedAt = time.Now()
	return d.Conn.Stop(stopGrace)
}

func (s *state) reportSkipped(at time.Time) {
	if s.skipped > 0 {
		text := fmt.Sprintf("The agent's last %d lines of output were not stored, so that the run could end at once. Its journal has them.", s.skipped)
		s.emit(run.Event{Type: run.EventError, Code: "outputSkipped", Text: text}, at)
	}
}
