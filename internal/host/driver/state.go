package driver

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dispatch/dispatch/internal/agent/adapter"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/transcript"
	"github.com/dispatch/dispatch/internal/sandbox/shim/journal"
)

const (
	// maxStderrTail is how many of the last bytes of the agent's stderr are kept, to be quoted if it fails.
	maxStderrTail = 1000
	// maxToolTimeout caps the timeout that a tool call can declare for itself.
	maxToolTimeout = 24 * time.Hour
)

// state is what the journal says about the agent so far. apply updates it with each record in turn,
// so every driver that has read up to the same offset has the same state.
type state struct {
	codec adapter.Codec
	// readOnlyTrees are the run's worktrees, if it may not write to them. They help to explain a denied write.
	readOnlyTrees []string

	// offset is how far the journal has been read.
	offset int64
	// storedOffset is how far earlier drivers had stored it. Records up to there rebuild the state, but add nothing to the batch.
	storedOffset int64
	batch        batch

	// pid is 0 until the agent's process has started.
	pid       int
	startedAt time.Time
	// ready is set once the agent can take its first message.
	ready *adapter.Ready
	// idle is set when the agent ends a turn, and cleared when it confirms another message.
	idle *adapter.Idle
	// finish is set once a driver has decided to end the agent. See note.Finish.
	finish *run.Ending
	// exit is set once the process has ended. shimLost means that its shim died without recording how.
	exit     *journal.Exit
	shimLost bool
	stderr   string

	// sent holds the key of every note in the journal.
	sent map[string]bool
	// protocolLines wait to be written to the agent.
	protocolLines []protocolLine
	// gates are the agent's unanswered requests for permission to make a tool call.
	gates []adapter.Gate
	// unconfirmed holds the ids of the messages that were sent to the agent, and that it has not yet said it has taken.
	unconfirmed map[string]bool
	// openCalls are the tool calls that have no result yet, by their id.
	openCalls map[string]*toolCall
	// finishedCalls are those that have succeeded since the driver last looked.
	finishedCalls []finishedCall
	// startingService names the service that the sandbox waits for. failedServices has a sentence for each that is not running.
	startingService string
	failedServices  []string
	// yielding is set from when the agent is asked to cut its turn short until it is sent the next message.
	// withdrawn counts the tool calls that were dropped for that reason.
	yielding  bool
	withdrawn int

	// tally collects the counts for the run's Ending: whether the agent spoke, and how many of its calls were made and denied.
	tally  run.Ending
	denied []run.DeniedAction
	// productive is set once any tool call has succeeded.
	productive bool
	loops      loopDetector

	checkpointState
	watchdog
	limitState
}

// protocolLine is a line that the adapter's protocol calls for, such as a handshake or an acknowledgement.
type protocolLine struct {
	key  string
	line []byte
}

// toolCall is a tool call that has no result yet.
type toolCall struct {
	// step counts the run's calls from 1.
	step int
	// name and input are shortened, for messages.
	name, input string
	// arguments are the agent's own, and action is what its gate described.
	arguments json.RawMessage
	action    run.Action
	// timeout is how long the call said that it may take, or zero.
	timeout time.Duration
	// allowed is set once the call has been let through its gate, so that the tool is at work.
	allowed bool
}

func newToolCall(event run.Event) *toolCall {
	timeoutMillis := min(event.TimeoutMillis, maxToolTimeout.Milliseconds())
	return &toolCall{
		name:      run.Headline(event.Name, 100),
		input:     transcript.Describe(event.Arguments, 80),
		arguments: event.Arguments,
		timeout:   time.Duration(timeoutMillis) * time.Millisecond,
	}
}

func newState(codec adapter.Codec, storedOffset int64) *state {
	s := &state{
		checkpointState: checkpointState{recorded: -1},
		codec:           codec,
		storedOffset:    storedOffset,
		sent:            map[string]bool{},
		unconfirmed:     map[string]bool{},
		openCalls:       map[string]*toolCall{},
	}
	if line := codec.Open(); line != nil {
		s.protocolLines = append(s.protocolLines, protocolLine{key: "open", line: line})
	}
	return s
}

// apply updates the state with the next record of the journal.
func (s *state) apply(record journal.Record) error {
	s.offset = record.End
	switch record.Kind {
	case journal.KindStart:
		s.pid = record.PID
		s.startedAt = record.Time
		s.emit(run.Debug(run.CodeLaunch, "the agent started with pid %d", s.pid), record.Time)
	case journal.KindStdout:
		if s.admitOutput(record) {
			s.applyStdout(record)
		}
	case journal.KindStderr:
		s.stderr += string(record.Data) + "\n"
		s.stderr = s.stderr[max(0, len(s.stderr)-maxStderrTail):]
	case journal.KindDenial:
		explanation := record.Denial.Explain(s.readOnlyTrees)
		s.emit(run.Event{Type: run.EventViolation, Code: "writeDenied", Name: record.Denial.Call, Text: explanation}, record.Time)
	case journal.KindLimit:
		s.applyLimitHit(*record.Limit, record.Time)
	case journal.KindService:
		s.applyService(*record.Service, record.Time)
	case journal.KindResources:
		s.resources = *record.Resources
	case journal.KindInput:
		return s.applyNote(record)
	case journal.KindExit:
		s.exit = record.Exit
		s.reportSkippedOutput(record.Time)
	}
	return nil
}

func (s *state) applyService(report journal.ServiceReport, at time.Time) {
	switch {
	case report.State == journal.ServiceStarting:
		s.startingService = report.Name
		return
	case report.Name == s.startingService:
		s.startingService = ""
	}
	s.emit(run.Event{Type: run.EventDebug, Code: run.CodeService, Name: report.Name, Text: report.Text, IsError: report.Bad()}, at)
	if report.Bad() {
		s.failedServices = append(s.failedServices, report.Text)
	}
}

// replaying reports whether the record that is being applied was stored by an earlier driver.
func (s *state) replaying() bool {
	return s.offset <= s.storedOffset
}

// emit adds an event to the batch, unless an earlier driver has stored it.
func (s *state) emit(event run.Event, at time.Time) {
	if s.replaying() {
		return
	}
	event.Time = at
	s.batch.deltas.Add(event, s.batch.add)
}

// applyStdout decodes a line that the agent printed, and applies each signal in it.
func (s *state) applyStdout(record journal.Record) {
	if record.Cut > 0 {
		start := record.Data[:min(len(record.Data), 1000)]
		length := int64(len(record.Data)) + record.Cut
		text := fmt.Sprintf("%s\n[… the agent wrote a line of %d bytes, which is over the limit; the rest was cut …]", start, length)
		s.applyEvent(run.Event{Type: run.EventError, Code: "lineCut", Text: text}, record.Time)
		return
	}
	for i, signal := range s.codec.Decode(record.Data) {
		switch {
		case signal.Event != nil:
			s.applyEvent(*signal.Event, record.Time)
		case signal.Ready != nil:
			s.ready = signal.Ready
			s.outputs++
		case signal.Gate != nil:
			s.gates = append(s.gates, *signal.Gate)
		case signal.Idle != nil:
			s.idle = signal.Idle
		case signal.Write != nil:
			// The key comes from the signal's place in the journal, so every driver gives this line the same one.
			key := fmt.Sprintf("write %d.%d", record.End, i)
			s.protocolLines = append(s.protocolLines, protocolLine{key: key, line: signal.Write})
		case s.unconfirmed[signal.Taken]:
			delete(s.unconfirmed, signal.Taken)
			s.idle = nil
			if !s.replaying() {
				s.batch.taken = append(s.batch.taken, signal.Taken)
			}
		}
	}
}

// applyEvent stores an event that the agent reported, and keeps track of its tool calls.
func (s *state) applyEvent(event run.Event, at time.Time) {
	// Only the server may report costs, approvals and the end of a run. An agent must not be able to forge those.
	if event.Type == run.EventUsage || event.Type == run.EventDone || event.Code == run.CodeApprovalAsked || event.Code == run.CodeApprovalSettled {
		return
	}
	event.Usage = nil
	event.Verdict = nil
	event.NextRunID = ""
	// The agent takes the gateway's refusal after a stop for an error of the provider, which it is not.
	if event.Type == run.EventError && strings.Contains(event.Text, run.CallAfterStop) {
		event = run.Debug("stopped", "The model call was not made, since %s.", run.CallAfterStop)
	}

	isFinalResult := event.Type == run.EventToolResult && !event.Partial
	if isFinalResult && s.matchLimitHits(event) {
		event.IsError = true
	}
	s.emit(event, at)
	if event.Type != run.EventDebug {
		s.outputs++
		s.lastOutput = at
	}
	switch {
	case event.Type == run.EventText || event.Type == run.EventThinking:
		s.tally.Spoke = true
	case event.Type == run.EventToolCall:
		s.tally.Spoke = true
		s.tally.Calls++
		s.openCalls[event.ID] = newToolCall(event)
		s.openCalls[event.ID].step = s.tally.Calls
		s.loops.observeCall(event)
	case isFinalResult:
		if !event.IsError {
			s.productive = true
		}
		if call := s.openCalls[event.ID]; call != nil && call.allowed && !event.IsError && !s.replaying() {
			s.finishedCalls = append(s.finishedCalls, finishedCall{id: event.ID, call: call, result: event.Text})
		}
		if call := s.openCalls[event.ID]; call != nil && mayChangeFiles(call.action) {
			s.noteChange(call.step)
		}
		delete(s.openCalls, event.ID)
		s.loops.observeResult(event)
	}
}

// applyNote applies an action that this driver, or an earlier one, has taken.
func (s *state) applyNote(record journal.Record) error {
	var n note
	if err := json.Unmarshal(record.Data, &n); err != nil {
		return fmt.Errorf("read the journal's note %q: %w", record.Key, err)
	}
	s.sent[record.Key] = true
	s.protocolLines = slices.DeleteFunc(s.protocolLines, func(line protocolLine) bool { return line.key == record.Key })
	if n.Event != nil {
		s.emit(*n.Event, record.Time)
	}
	if n.Denied != nil {
		s.tally.Denied++
		if len(s.denied) < run.MaxDenied {
			s.denied = append(s.denied, *n.Denied)
		}
	}
	// A saved count of silence is void if the agent has produced output since it was taken.
	if n.Silence != nil && n.Silence.Outputs == s.outputs {
		s.silence = *n.Silence
		s.savedSilence = *n.Silence
	}
	if n.Recorded != nil {
		s.recorded = max(s.recorded, *n.Recorded)
	}
	if n.Finish != nil {
		s.finish = n.Finish
		s.silence.Quiet = 0 // From here on, it counts towards exitGrace.
	}
	if n.Command != nil {
		s.applyCommand(*n.Command)
	}
	return nil
}

func (s *state) applyCommand(command adapter.Command) {
	s.codec.Sent(command)
	switch {
	case command.Yield:
		s.yielding = true
	case command.Message != nil:
		s.unconfirmed[command.Message.ID] = true
		s.yielding = false
	default:
		s.applyAnswer(*command.Answer)
	}
}

// applyAnswer closes the gate that an answer is for.
func (s *state) applyAnswer(answer adapter.Answer) {
	i := slices.IndexFunc(s.gates, func(gate adapter.Gate) bool { return gate.ID == answer.GateID })
	if i < 0 {
		return
	}
	if call := s.openCalls[s.gates[i].CallID]; call != nil {
		call.allowed = answer.Allow
		call.action = s.gates[i].Action
	}
	if s.yielding {
		s.withdrawn++
	}
	s.gates = slices.Delete(s.gates, i, i+1)
}

// interrupted reports whether the agent is being ended by a stop or a failure, and not because it finished its work.
func (s *state) interrupted() bool {
	return s.finish != nil && (s.finish.StoppedBy != "" || s.finish.Failure != nil)
}

// toolAtWork reports whether a tool call has been let through and has not returned yet.
func (s *state) toolAtWork() bool {
	for _, call := range s.openCalls {
		if call.allowed {
			return true
		}
	}
	return false
}

// habits returns the quirks that the agent declared when it got ready, or none before that.
func (s *state) habits() adapter.Habits {
	if s.ready == nil {
		return adapter.Habits{}
	}
	return s.ready.Habits
}
