package driver

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/dispatch/dispatch/internal/adapter"
	"github.com/dispatch/dispatch/internal/run"
	"github.com/dispatch/dispatch/internal/store"
)

const (
	// stopGrace is the time between SIGTERM and SIGKILL.
	stopGrace = 2 * time.Second
	// exitGrace is how long an agent that has finished may take to exit.
	exitGrace = 3 * time.Second
	// doomRepeats identical tool calls in a row are a loop.
	doomRepeats = 3
)

// controls is what people, and the gateway, have asked of the run.
type controls struct {
	run       run.Run
	queued    []run.Message
	approvals []run.Approval
	// asked holds the gates that wait for a human.
	asked map[string]bool
}

func (d *driver) loadControls(ctx context.Context) (err error) {
	// The run is read first, so that a resume is never seen without the message that came with it.
	if d.run, err = d.DB.Run(ctx, d.RunID); err != nil {
		return err
	}
	if d.run.Closed() {
		return store.ErrStale
	}
	if d.queued, err = d.DB.QueuedMessages(ctx, d.run.ChainID); err != nil {
		return err
	}
	d.asked = map[string]bool{}
	d.approvals, err = d.DB.PendingApprovals(ctx, d.RunID)
	return err
}

// interrupt ends an agent that has not finished by itself, if there is cause.
func (d *driver) interrupt() (acted bool, err error) {
	if d.finish != nil {
		if d.interrupted() || d.quiet >= exitGrace || d.run.StoppedBy != "" {
			return false, d.Conn.Stop(stopGrace)
		}
		return false, nil
	}
	if d.run.StoppedBy != "" {
		return true, d.end(run.Ending{StoppedBy: d.run.StoppedBy})
	}
	if failure := cmp.Or(d.run.Cutoff, d.overdue()); failure != nil {
		return true, d.end(run.Ending{Failure: failure})
	}
	return false, nil
}

func (s *state) interrupted() bool {
	return s.finish != nil && (s.finish.StoppedBy != "" || s.finish.Failure != nil)
}

func (d *driver) end(ending run.Ending) error {
	d.quiet = 0
	return d.send("finish", note{Finish: &ending}, nil)
}

// act does the first thing that is due. What it did comes back through the journal before the next act.
func (d *driver) act(ctx context.Context) (acted bool, err error) {
	settled := d.idle != nil && len(d.untaken) == 0
	switch {
	case d.interrupted():
		return false, nil
	case d.finish != nil:
		return false, d.Conn.CloseStdin()
	case len(d.writes) > 0:
		return true, d.send(d.writes[0].key, note{}, d.writes[0].line)
	case settled && (d.idle.Failure != nil || d.ready == nil):
		return true, d.end(run.Ending{})
	case d.idle != nil && d.idle.Failure != nil:
		return true, d.end(run.Ending{Failure: d.idle.Failure})
	case d.ready == nil:
		return false, nil
	case !d.sent[messageKey(d.Opening.ID)]:
		return true, d.say(d.Opening, nil)
	}
	if settled || d.SteersMidTurn {
		if acted, err := d.steer(); acted || err != nil {
			return acted, err
		}
	}
	if settled {
		return true, d.nudgeOrFinish(ctx)
	}
	return d.answerGate(ctx)
}

func messageKey(id string) string { return "message " + id }

func (d *driver) say(message adapter.Message, event *run.Event) error {
	return d.send(messageKey(message.ID), note{Command: &adapter.Command{Message: &message}, Event: event}, nil)
}

// steer sends the next queued message, or the way out of a loop.
func (d *driver) steer() (acted bool, err error) {
	for _, m := range d.queued {
		if m.ID != d.run.MessageID && !d.sent[messageKey(m.ID)] {
			event := run.Debug(run.CodeSteer, "%s: %s", m.Author, run.Headline(m.Text, 200))
			return true, d.say(adapter.Message{ID: m.ID, Text: m.Text}, &event)
		}
	}
	if d.repeats < doomRepeats {
		return false, nil
	}
	// One steer for each stretch of identical calls, named by the call at which it began.
	id := run.DerivedID(d.RunID, "loop", fmt.Sprint(d.tally.Calls-d.repeats))
	if d.sent[messageKey(id)] {
		return false, nil
	}
	event := run.Debug(run.CodeDoomLoop, "the same tool call %d times in a row: told the agent to change its approach", d.repeats)
	return true, d.say(adapter.Message{ID: id, Text: "You have made the same tool call several times in a row. " +
		"Repeating it will not change the result. Think about why it is not getting you further, and try another approach."}, &event)
}

// nudgeOrFinish handles an agent that has stopped: it gets one reminder of a call that it owes, and no second.
func (d *driver) nudgeOrFinish(ctx context.Context) error {
	r, err := d.DB.Run(ctx, d.RunID)
	if err != nil {
		return err
	}
	id, missing := run.DerivedID(d.RunID, "nudge"), strings.Join(r.MissingTools(), " and ")
	if missing == "" || d.idle.Refused || d.sent[messageKey(id)] {
		return d.end(run.Ending{})
	}
	event := run.Debug(run.CodeNudge, "the agent stopped without calling %s: reminded it once", missing)
	return d.say(adapter.Message{ID: id, Text: "You stopped without calling " + missing + ". Nothing is delivered until you do. Call it now."}, &event)
}

// fingerprint is the same for identical tool calls, however their JSON is spaced or ordered.
func fingerprint(call run.Event) [sha256.Size]byte {
	arguments := []byte(call.Arguments)
	var fields map[string]json.RawMessage
	if json.Unmarshal(arguments, &fields) == nil {
		arguments, _ = json.Marshal(fields)
	}
	return sha256.Sum256(append([]byte(call.Name+"\x00"), arguments...))
}
