package driver

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/dispatch/dispatch/internal/agent/adapter"
	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

const (
	// maxCycleCalls is the length of the longest cycle of tool calls that is noticed.
	maxCycleCalls = 8
	// warnRounds of a cycle have the agent warned, and incidentRounds a person told. Neither ends the run.
	warnRounds     = 3
	incidentRounds = 6
	// maxUnordered bounds the calls that wait for a slower one beside them to return.
	maxUnordered = 64

	loopIncidentKey = "loop incident"

	// loopAdvice must suit an agent that is stuck and one that is polling, which look the same from outside.
	loopAdvice = " If you are waiting for something to change, go on, and wait longer between checks. " +
		"If not, think about why this is not getting you further, and try another approach."
)

type digest = [sha256.Size]byte

// loopDetector finds tool calls that repeat. It is fed from the journal alone, so a new driver reaches the same state.
type loopDetector struct {
	// lastCall is the fingerprint of the last call, and identical how often in a row it was made, whatever it returned.
	lastCall  digest
	identical int

	// unordered holds the calls that run side by side, in the order in which they were made, until all have returned.
	unordered []observedCall
	// recent holds the last calls with their results, newest first, and finished counts all that it ever held.
	recent   []digest
	finished int
	// matches[n] counts the latest calls that each equal the call n before it, result included.
	matches [maxCycleCalls + 1]int
}

type observedCall struct {
	id       string
	digest   digest
	returned bool
}

// cycle is a sequence of calls that the agent keeps making, with the same results.
type cycle struct {
	calls, rounds int
	// start is the number of calls that had finished before it began.
	start int
}

func (l *loopDetector) called(call run.Event) {
	made := fingerprint(call)
	if made != l.lastCall {
		l.lastCall, l.identical = made, 0
	}
	l.identical++
	l.unordered = append(l.unordered, observedCall{id: call.ID, digest: made})
}

func (l *loopDetector) returned(result run.Event) {
	i := slices.IndexFunc(l.unordered, func(call observedCall) bool { return call.id == result.ID && !call.returned })
	if i < 0 {
		return
	}
	call := &l.unordered[i]
	call.digest = sha256.Sum256(append(call.digest[:], result.Text...))
	call.returned = true
	// Calls are compared in the order in which they were made. One that never returns is given up on.
	for len(l.unordered) > 0 && (l.unordered[0].returned || len(l.unordered) > maxUnordered) {
		l.compare(l.unordered[0].digest)
		l.unordered = l.unordered[1:]
	}
}

func (l *loopDetector) compare(call digest) {
	for i, earlier := range l.recent {
		if call == earlier {
			l.matches[i+1]++
		} else {
			l.matches[i+1] = 0
		}
	}
	l.recent = slices.Insert(l.recent[:min(len(l.recent), maxCycleCalls-1)], 0, call)
	l.finished++
}

// cycle returns the cycle that the agent has been in for longest, or the zero cycle if none has lasted warnRounds.
func (l *loopDetector) cycle() (longest cycle) {
	for calls := 1; calls <= maxCycleCalls; calls++ {
		length := l.matches[calls] + calls
		found := cycle{calls: calls, rounds: length / calls, start: l.finished - length}
		if found.rounds >= warnRounds && (longest.rounds == 0 || found.start < longest.start) {
			longest = found
		}
	}
	return longest
}

func (c cycle) String() string {
	if c.calls == 1 {
		return fmt.Sprintf("the same tool call %d times in a row, with the same result", c.rounds)
	}
	return fmt.Sprintf("the same %d tool calls %d times over, with the same results", c.calls, c.rounds)
}

// fingerprint is the same for identical tool calls, however their JSON is spaced or ordered.
func fingerprint(call run.Event) digest {
	arguments := []byte(call.Arguments)
	var fields map[string]json.RawMessage
	if json.Unmarshal(arguments, &fields) == nil {
		arguments, _ = json.Marshal(fields)
	}
	return sha256.Sum256(append([]byte(call.Name+"\x00"), arguments...))
}

// loopWarning returns the steer for an agent that repeats itself. The event is nil if none is due.
// Each stretch of repeats gets one, whose id is derived from the call at which the stretch began.
func (d *driver) loopWarning() (adapter.Message, *run.Event) {
	var id, seen, text string
	switch cycle := d.loops.cycle(); {
	case d.loops.identical >= warnRounds:
		id = run.DerivedID(d.RunID, "loop", fmt.Sprint(d.tally.Calls-d.loops.identical))
		seen = fmt.Sprintf("the same tool call %d times in a row", d.loops.identical)
		text = "You have made the same tool call several times in a row."
	case cycle.calls > 1:
		id = run.DerivedID(d.RunID, "cycle", fmt.Sprint(cycle.start))
		seen = cycle.String()
		text = "You have made " + seen + "."
	}
	if id == "" || d.sent[messageKey(id)] {
		return adapter.Message{}, nil
	}
	event := run.Debug(run.CodeDoomLoop, "%s: told the agent to change its approach, unless it is waiting for something", seen)
	return adapter.Message{ID: id, Text: text + loopAdvice}, &event
}

// reportLoop records the run's one incident about a loop. Its id makes it safe to repeat after a crash.
func (d *driver) reportLoop(ctx context.Context) error {
	r := d.run
	text := fmt.Sprintf("%s has made %s, in the space %s. It may be stuck or waiting, and it goes on spending: `dispatch attach %[4]s` shows it, and `dispatch stop %[4]s` ends it.",
		r.AgentName, d.loops.cycle(), r.SpaceName, run.ShortID(r.ID))
	incident := automation.Incident{
		ID: run.DerivedID(r.ID, string(automation.ToolLoop)), WorkspaceID: r.WorkspaceID, Kind: automation.ToolLoop,
		AgentName: r.AgentName, RunID: r.ID, ActingUserID: r.ActingUserID, Text: text,
	}
	if err := d.DB.Write(ctx, func(tx *store.Tx) error { return tx.AddIncident(ctx, incident, false) }); err != nil {
		return fmt.Errorf("record the incident of a loop: %w", err)
	}
	event := run.Debug(string(automation.ToolLoop), "%s", text)
	return d.send(loopIncidentKey, note{Event: &event}, nil)
}
