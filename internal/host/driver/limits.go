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

// backlogPatience is how long the driver goes on storing an agent's unread output after it has had to stop that agent.
const backlogPatience = 2 * time.Second

// limitState is the part of the state that is about the run's resource limits.
type limitState struct {
	// output counts what the agent has printed. The shim counts that too, but not a shim that an earlier release started.
	output journal.OutputMeter
	// resources is what the run has used, as the shim last reported it.
	resources run.Resources
	// overLimit is set once the run has hit a limit that ends the agent itself, and not just one of its commands.
	overLimit *run.Failure
	// untoldHits are the limits that killed a command, and that the agent has not learned of from that command's result.
	untoldHits []untoldHit

	// stoppedAt is when this driver stopped the agent while it was still behind with the journal. It is zero if it did not.
	stoppedAt time.Time
	// skippedLines counts the lines of output that were not stored because backlogPatience had run out.
	skippedLines int
}

type untoldHit struct {
	text string
	// offset is where the hit is in the journal, which makes it unique.
	offset int64
}

func (s *state) applyLimitHit(hit journal.LimitHit, at time.Time) {
	s.emit(run.Event{Type: run.EventError, Code: run.CodeLimit, Name: string(hit.Resource), Text: hit.Text}, at)
	if !hit.Fatal {
		s.untoldHits = append(s.untoldHits, untoldHit{text: hit.Text, offset: s.offset})
		return
	}
	if s.overLimit == nil {
		s.overLimit = &run.Failure{Family: run.Unknown, Code: run.CodeLimit, Message: hit.Text}
	}
}

// matchLimitHits reports whether a tool's result contains the explanation that the shim writes to the stderr of a command
// that it kills. If the model gets to read that result, it needs no other message about the hit, so the hit is dropped.
func (s *state) matchLimitHits(result run.Event) bool {
	inResult := func(hit untoldHit) bool { return strings.Contains(result.Text, hit.text) }
	found := slices.ContainsFunc(s.untoldHits, inResult)
	if !s.habits().DropsKilledOutput {
		s.untoldHits = slices.DeleteFunc(s.untoldHits, inResult)
	}
	return found
}

// limitSteer tells the agent of a limit that no tool's result has mentioned, which happens when the killed command
// ran in the background or hid its stderr. It returns nil if there is nothing to tell.
func (d *driver) limitSteer() *steer {
	if d.toolAtWork() {
		return nil // That tool's result may yet mention the limit.
	}
	for _, hit := range d.untoldHits {
		id := run.DerivedID(d.RunID, "limit", fmt.Sprint(hit.offset))
		if !d.messageSent(id) {
			return &steer{
				message: adapter.Message{ID: id, Text: hit.text},
				event:   run.Debug(run.CodeGuard, "told the agent of the limit that it hit"),
			}
		}
	}
	return nil
}

// admitOutput counts a line of the agent's output, and reports whether it is to be decoded and stored.
// It is not once the run is over its output limit, or has been stopped and is still behind after backlogPatience.
func (s *state) admitOutput(record journal.Record) bool {
	if hit := s.output.Add(record.Data); hit != nil {
		s.applyLimitHit(*hit, record.Time)
	}
	if s.output.Full() {
		return false
	}
	if s.stoppedAt.IsZero() || time.Since(s.stoppedAt) < backlogPatience {
		return true
	}
	if !s.replaying() {
		s.skippedLines++
	}
	return false
}

// stopDespiteBacklog signals the agent at once. Normally that waits until the decision to end it has been read back from
// the journal, but that note lies behind all the output that is still unread.
func (d *driver) stopDespiteBacklog() error {
	if !d.stoppedAt.IsZero() {
		return nil
	}
	d.stoppedAt = time.Now()
	return d.Conn.Stop(stopGrace)
}

func (s *state) reportSkippedOutput(at time.Time) {
	if s.skippedLines == 0 {
		return
	}
	text := fmt.Sprintf("The agent's last %d lines of output were not stored, so that the run could end at once. Its journal has them.", s.skippedLines)
	s.emit(run.Event{Type: run.EventError, Code: "outputSkipped", Text: text}, at)
}
