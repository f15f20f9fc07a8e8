package driver

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/dispatch/dispatch/internal/agent/adapter"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/transcript"
	"github.com/dispatch/dispatch/internal/sandbox/shim/journal"
)

const maxStderrTail = 1000

// note is what the driver journals of each thing that it does.
type note struct {
	Command *adapter.Command  `json:"command,omitempty"`
	Event   *run.Event        `json:"event,omitempty"`
	Denied  *run.DeniedAction `json:"denied,omitempty"`
	// Finish says that the agent is being ended: with this verdict, or if it is empty, with the agent's own.
	Finish *run.Ending `json:"finish,omitempty"`
	// Silence saves the watchdog's count, so that the next driver goes on from it.
	Silence *silence `json:"silence,omitempty"`
}

// state is the fold of the journal.
type state struct {
	codec adapter.Codec
	// readOnlyTrees are the worktrees, if the run may not write to them.
	readOnlyTrees []string
	// offset is how far the journal has been read. What lies before replayed was stored by an earlier driver.
	offset, replayed int64
	batch            batch

	pid     int
	started time.Time
	ready   *adapter.Ready
	idle    *adapter.Idle
	finish  *run.Ending
	exit    *journal.Exit
	lost    bool
	stderr  string

	sent    map[string]bool
	writes  []write
	gates   []adapter.Gate
	untaken map[string]bool
	calls   map[string]*call
	// yielding is set from a Yield until the next message, and withdrawn counts the calls that gave way.
	yielding  bool
	withdrawn int

	tally      run.Ending
	denied     []run.DeniedAction
	productive bool
	loops      loopDetector

	watchdog
	limitState
}

// batch is what has been read and not stored yet.
type batch struct {
	events []run.Event
	taken  []string
}

// write is a line that the adapter's protocol calls for.
type write struct {
	key  string
	line []byte
}

// call is a tool call that has no result yet.
type call struct {
	name, input string
	timeout     time.Duration
	allowed     bool
}

func newCall(e run.Event) *call {
	const maxTimeout = 24 * time.Hour
	timeout := time.Duration(min(e.TimeoutMillis, maxTimeout.Milliseconds())) * time.Millisecond
	return &call{name: run.Headline(e.Name, 100), input: transcript.Describe(e.Arguments, 80), timeout: timeout}
}

func newState(codec adapter.Codec, replayed int64) *state {
	s := &state{codec: codec, replayed: replayed, sent: map[string]bool{}, untaken: map[string]bool{}, calls: map[string]*call{}}
	if line := codec.Open(); line != nil {
		s.writes = append(s.writes, write{"open", line})
	}
	return s
}

func (s *state) apply(record journal.Record) error {
	s.offset = record.End
	switch record.Kind {
	case journal.KindStart:
		s.pid, s.started = record.PID, record.Time
		s.emit(run.Debug(run.CodeLaunch, "the agent started with pid %d", s.pid), record.Time)
	case journal.KindStdout:
		if s.admitOutput(record) {
			s.stdout(record)
		}
	case journal.KindStderr:
		s.stderr += string(record.Data) + "\n"
		s.stderr = s.stderr[max(0, len(s.stderr)-maxStderrTail):]
	case journal.KindDenial:
		s.emit(run.Event{Type: run.EventViolation, Code: "writeDenied", Name: record.Denial.Call, Text: record.Denial.Explain(s.readOnlyTrees)}, record.Time)
	case journal.KindLimit:
		s.limitHit(*record.Limit, record.Time)
	case journal.KindResources:
		s.resources = *record.Resources
	case journal.KindInput:
		return s.input(record)
	case journal.KindExit:
		s.exit = record.Exit
		s.reportSkipped(record.Time)
	}
	return nil
}

func (s *state) emit(event run.Event, at time.Time) {
	if s.offset > s.replayed {
		event.Time = at
		s.batch.events = append(s.batch.events, event)
	}
}

func (s *state) stdout(record journal.Record) {
	if record.Cut > 0 {
		text := fmt.Sprintf("%s\n[… the agent wrote a line of %d bytes, which is over the limit; the rest was cut …]",
			record.Data[:min(len(record.Data), 1000)], int64(len(record.Data))+record.Cut)
		s.event(run.Event{Type: run.EventError, Code: "lineCut", Text: text}, record.Time)
		return
	}
	for i, signal := range s.codec.Decode(record.Data) {
		switch {
		case signal.Event != nil:
			s.event(*signal.Event, record.Time)
		case signal.Ready != nil:
			s.ready, s.outputs = signal.Ready, s.outputs+1
		case signal.Gate != nil:
			s.gates = append(s.gates, *signal.Gate)
		case signal.Idle != nil:
			s.idle = signal.Idle
		case signal.Write != nil:
			s.writes = append(s.writes, write{fmt.Sprintf("write %d.%d", record.End, i), signal.Write})
		case s.untaken[signal.Taken]:
			delete(s.untaken, signal.Taken)
			s.idle = nil
			if s.offset > s.replayed {
				s.batch.taken = append(s.batch.taken, signal.Taken)
			}
		}
	}
}

func (s *state) event(e run.Event, at time.Time) {
	// An agent cannot speak for the server: not of cost or the end, and not of approvals.
	if e.Type == run.EventUsage || e.Type == run.EventDone || e.Code == run.CodeApprovalAsked || e.Code == run.CodeApprovalSettled {
		return
	}
	e.Usage, e.Verdict, e.NextRunID = nil, nil, ""
	if e.Type == run.EventToolResult && !e.Partial && s.namesLimit(e) {
		e.IsError = true
	}
	s.emit(e, at)
	if e.Type != run.EventDebug {
		s.outputs, s.lastOutput = s.outputs+1, at
	}
	switch e.Type {
	case run.EventText, run.EventThinking:
		s.tally.Spoke = true
	case run.EventToolCall:
		s.tally.Spoke, s.tally.Calls = true, s.tally.Calls+1
		s.calls[e.ID] = newCall(e)
		s.loops.called(e)
	case run.EventToolResult:
		if !e.Partial {
			s.productive = s.productive || !e.IsError
			delete(s.calls, e.ID)
			s.loops.returned(e)
		}
	}
}

func (s *state) input(record journal.Record) error {
	var n note
	if err := json.Unmarshal(record.Data, &n); err != nil {
		return fmt.Errorf("read the journal's note %q: %w", record.Key, err)
	}
	s.sent[record.Key] = true
	s.writes = slices.DeleteFunc(s.writes, func(w write) bool { return w.key == record.Key })
	if n.Event != nil {
		s.emit(*n.Event, record.Time)
	}
	if n.Denied != nil {
		if s.tally.Denied++; len(s.denied) < run.MaxDenied {
			s.denied = append(s.denied, *n.Denied)
		}
	}
	if n.Silence != nil && n.Silence.Outputs == s.outputs {
		s.counted, s.saved = *n.Silence, *n.Silence
	}
	if n.Finish != nil {
		s.finish, s.counted.Quiet = n.Finish, 0
	}
	if n.Command != nil {
		s.command(*n.Command)
	}
	return nil
}

func (s *state) command(c adapter.Command) {
	s.codec.Sent(c)
	switch {
	case c.Yield:
		s.yielding = true
	case c.Message != nil:
		s.untaken[c.Message.ID], s.yielding = true, false
	default:
		s.answered(*c.Answer)
	}
}

func (s *state) answered(a adapter.Answer) {
	i := slices.IndexFunc(s.gates, func(g adapter.Gate) bool { return g.ID == a.GateID })
	if i < 0 {
		return
	}
	if call := s.calls[s.gates[i].CallID]; call != nil {
		call.allowed = a.Allow
	}
	if s.yielding {
		s.withdrawn++
	}
	s.gates = slices.Delete(s.gates, i, i+1)
}

func (s *state) habits() adapter.Habits {
	if s.ready == nil {
		return adapter.Habits{}
	}
	return s.ready.Habits
}
