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
	// After warnRounds of a cycle the agent is warned, and after incidentRounds a person is told. Neither ends the run.
	warnRounds     = 3
	incidentRounds = 6
	// maxInFlight bounds how many calls are held back while an earlier, slower one has not returned.
	maxInFlight = 64

	// loopIncidentKey is the journal key of the note that the run's one incident about a loop was recorded.
	loopIncidentKey = "loop incident"

	// loopAdvice must suit both an agent that is stuck and one that is polling, since those look the same from outside.
	loopAdvice = " If you are waiting for something to change, go on, and wait longer between checks. " +
		"If not, think about why this is not getting you further, and try another approach."
)

type digest = [sha256.Size]byte

// loopDetector finds tool calls that repeat. It notices two patterns: the same call made again and again, whatever it returns,
// and a cycle of calls that keep returning the same results. It is fed from the journal alone, so every driver reaches the same state.
type loopDetector struct {
	// lastCall is the fingerprint of the last call, and identical counts how often in a row that call was made.
	lastCall  digest
	identical int

	// inFlight holds the calls that have not been compared yet, in the order in which they were made.
	// Calls that run side by side may return in any order, and that must not hide a cycle.
	inFlight []observedCall
	// recent holds the digests of the last finished calls with their results, newest first.
	recent []digest
	// finished counts all the calls that have been compared.
	finished int
	// matches[n] counts how many of the latest calls in a row were equal to the call n places before them, result included.
	matches [maxCycleCalls + 1]int
}

type observedCall struct {
	id string
	// digest covers the call, and its result too once that has returned.
	digest   digest
	returned bool
}

// cycle is a sequence of calls that the agent keeps making, with the same results.
type cycle struct {
	// calls is the length of the sequence, and rounds is how often it has been made.
	calls, rounds int
	// start is the number of calls that had finished before the first round.
	start int
}

func (l *loopDetector) observeCall(call run.Event) {
	callDigest := fingerprint(call)
	if callDigest != l.lastCall {
		l.lastCall = callDigest
		l.identical = 0
	}
	l.identical++
	l.inFlight = append(l.inFlight, observedCall{id: call.ID, digest: callDigest})
}

func (l *loopDetector) observeResult(result run.Event) {
	i := slices.IndexFunc(l.inFlight, func(call observedCall) bool { return call.id == result.ID && !call.returned })
	if i < 0 {
		return
	}
	call := &l.inFlight[i]
	call.digest = sha256.Sum256(append(call.digest[:], result.Text...))
	call.returned = true
	// Compare the calls in the order in which they were made. If too many are waiting behind one, stop waiting for its result.
	for len(l.inFlight) > 0 && (l.inFlight[0].returned || len(l.inFlight) > maxInFlight) {
		l.compare(l.inFlight[0].digest)
		l.inFlight = l.inFlight[1:]
	}
}

// compare matches a finished call against each of the recent ones, and then adds it to those.
func (l *loopDetector) compare(call digest) {
	for i, earlier := range l.recent {
		distance := i + 1
		if call == earlier {
			l.matches[distance]++
		} else {
			l.matches[distance] = 0
		}
	}
	kept := l.recent[:min(len(l.recent), maxCycleCalls-1)]
	l.recent = slices.Insert(kept, 0, call)
	l.finished++
}

// longestCycle returns the cycle that the agent has been in for longest, or the zero cycle if none has lasted for warnRounds.
func (l *loopDetector) longestCycle() (longest cycle) {
	for calls := 1; calls <= maxCycleCalls; calls++ {
		// The calls of the first round have nothing before them to match, so they are added.
		length := l.matches[calls] + calls
		found := cycle{calls: calls, rounds: length / calls, start: l.finished - length}
		if found.rounds < warnRounds {
			continue
		}
		if longest.rounds == 0 || found.start < longest.start {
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

// fingerprint is the same for identical tool calls, however their JSON arguments are spaced or ordered.
func fingerprint(call run.Event) digest {
	arguments := []byte(call.Arguments)
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(arguments, &fields); err == nil {
		arguments, _ = json.Marshal(fields) // This sorts the keys. It cannot fail on what was just decoded.
	}
	return sha256.Sum256(append([]byte(call.Name+"\x00"), arguments...))
}

// loopSteer warns an agent that is repeating itself, or returns nil. Each stretch of repeats gets one warning,
// since the warning's id is derived from the call with which the stretch began.
func (d *driver) loopSteer() *steer {
	var id, pattern, text string
	current := d.loops.longestCycle()
	switch {
	case d.loops.identical >= warnRounds:
		id = run.DerivedID(d.RunID, "loop", fmt.Sprint(d.tally.Calls-d.loops.identical))
		pattern = fmt.Sprintf("the same tool call %d times in a row", d.loops.identical)
		text = "You have made the same tool call several times in a row."
	case current.calls > 1:
		id = run.DerivedID(d.RunID, "cycle", fmt.Sprint(current.start))
		pattern = current.String()
		text = "You have made " + pattern + "."
	default:
		return nil
	}
	if d.messageSent(id) {
		return nil
	}
	return &steer{
		message: adapter.Message{ID: id, Text: text + loopAdvice},
		event:   run.Debug(run.CodeDoomLoop, "%s: told the agent to change its approach, unless it is waiting for something", pattern),
	}
}

// reportLoop records an incident, so that a person looks at a run that keeps looping. A run gets at most one.
// The incident's id is derived from the run's, so it is safe to repeat this after a crash.
func (d *driver) reportLoop(ctx context.Context) error {
	r := d.run
	text := fmt.Sprintf("%s has made %s, in the space %s. It may be stuck or waiting, and it goes on spending: `dispatch attach %[4]s` shows it, and `dispatch stop %[4]s` ends it.",
		r.AgentName, d.loops.longestCycle(), r.SpaceName, run.ShortID(r.ID))
	incident := automation.Incident{
		ID:           run.DerivedID(r.ID, string(automation.ToolLoop)),
		WorkspaceID:  r.WorkspaceID,
		Kind:         automation.ToolLoop,
		AgentName:    r.AgentName,
		RunID:        r.ID,
		ActingUserID: r.ActingUserID,
		Text:         text,
	}
	if err := d.DB.Write(ctx, func(tx *store.Tx) error { return tx.AddIncident(ctx, incident, false) }); err != nil {
		return fmt.Errorf("record the incident of a loop: %w", err)
	}
	event := run.Debug(string(automation.ToolLoop), "%s", text)
	return d.send(loopIncidentKey, note{Event: &event}, nil)
}
