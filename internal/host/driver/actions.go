package driver

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/dispatch/dispatch/internal/agent/adapter"
	"github.com/dispatch/dispatch/internal/core/run"
)

// note is the journal's record of one action of the driver. Journals outlast a release, so its JSON must stay readable.
type note struct {
	// Command is what the agent was sent.
	Command *adapter.Command `json:"command,omitempty"`
	// Event is added to the run's events when the note is read back.
	Event *run.Event `json:"event,omitempty"`
	// Denied is the tool call that Command refuses.
	Denied *run.DeniedAction `json:"denied,omitempty"`
	// Finish says that the agent is being ended, and why. If it is empty, the agent's own result stands.
	Finish *run.Ending `json:"finish,omitempty"`
	// Recorded, with the answer that lets a call through, is how many changes the checkpoints covered by then.
	Recorded *int `json:"recorded,omitempty"`
	// Silence saves the watchdog's count, so that the next driver goes on from it.
	Silence *silence `json:"silence,omitempty"`
}

// send has the shim journal a note, and write a line to the agent. The line is the note's command if it has one, and else
// rawLine, which may be nil. The shim ignores a key that it has seen before, so an action happens once however often it is sent.
func (d *driver) send(key string, n note, rawLine []byte) error {
	line := rawLine
	if n.Command != nil {
		line = d.Codec.Encode(*n.Command)
	}
	data, err := json.Marshal(n)
	if err != nil {
		return fmt.Errorf("encode the journal's note %q: %w", key, err)
	}
	return d.Conn.Send(key, data, line)
}

// act takes the most urgent action that is due, if there is one. It takes only one, since the driver must read
// that action back from the journal before it can decide on the next.
func (d *driver) act(ctx context.Context) (acted bool, err error) {
	// The agent is at rest when it has ended its turn, and has confirmed every message that it was sent.
	atRest := d.idle != nil && len(d.unconfirmed) == 0
	turnFailed := d.idle != nil && d.idle.Failure != nil
	switch {
	case d.interrupted():
		return false, nil // endIfDue is signalling the agent.
	case d.finish != nil:
		return false, d.Conn.CloseStdin()
	case len(d.protocolLines) > 0:
		next := d.protocolLines[0]
		return true, d.send(next.key, note{}, next.line)
	case d.yielding && len(d.gates) > 0:
		return true, d.withdrawGate(d.gates[0])
	case atRest && (turnFailed || d.ready == nil):
		return true, d.sendFinish(run.Ending{})
	case turnFailed:
		// The agent has a message that it has not confirmed, and may start on that. So it is interrupted, not left to exit.
		return true, d.sendFinish(run.Ending{Failure: d.idle.Failure})
	case d.ready == nil:
		return false, nil
	case !d.messageSent(d.Opening.ID):
		return d.sendOpening()
	case d.loops.longestCycle().rounds >= incidentRounds && !d.sent[loopIncidentKey]:
		return true, d.reportLoop(ctx)
	}

	if settled, err := d.afterTools(); !settled || err != nil {
		return false, err
	}
	recorded, err := d.keepCheckpoints()
	if err != nil {
		return false, err
	}
	if next := d.nextSteer(); next != nil {
		if atRest || d.SteersMidTurn {
			return true, d.sendSteer(ctx, *next)
		}
		if d.mayYield() {
			return true, d.sendYield()
		}
	}
	if atRest {
		if acted, err := d.playOn(); acted || err != nil {
			return acted, err
		}
		return d.remindOrFinish(ctx)
	}
	return d.answerNextGate(ctx, recorded)
}
