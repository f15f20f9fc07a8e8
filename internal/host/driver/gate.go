package driver

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/dispatch/dispatch/internal/agent/adapter"
	"github.com/dispatch/dispatch/internal/control/approval"
	"github.com/dispatch/dispatch/internal/core/hook"
	"github.com/dispatch/dispatch/internal/core/policy"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

// answerNextGate answers the first gate that can be answered now. A gate is an agent's request for permission to make a tool call.
// The gates of a paused run all wait, and that is how a pause takes hold. A call that may change files also waits until those are recorded.
func (d *driver) answerNextGate(ctx context.Context, recorded bool) (acted bool, err error) {
	if !d.run.May(run.OpCallTool) {
		return false, nil
	}
	for _, gate := range d.gates {
		if d.asked[gate.ID] || d.blockedBySubagent(gate.Action) || (mayChangeFiles(gate.Action) && !recorded) {
			continue
		}
		// The hooks come first, so that nobody is asked about a call that they then block.
		hooked, ready, err := d.beforeTool(gate)
		if !ready || err != nil {
			return false, err
		}
		if hooked.Blocked {
			return true, d.denyGate(gate, "The repo's PreToolUse hook blocked it: "+hooked.Reason)
		}
		d.addHookSteer("before "+gate.ID, hook.PreToolUse, hooked)

		effect, reason, err := d.Guard.Judge(ctx, gate.ID, gate.Action)
		if err != nil {
			return false, fmt.Errorf("judge a call of the tool %s: %w", gate.Action.Tool, err)
		}
		switch effect {
		case policy.Prompt:
			d.asked[gate.ID] = true
		case policy.Allow:
			return true, d.sendAnswer(adapter.Answer{GateID: gate.ID, Allow: true}, note{Recorded: new(d.recorded)})
		default:
			return true, d.denyGate(gate, reason)
		}
	}
	return false, nil
}

// blockedBySubagent reports whether an action could change files while a subagent that may write is open.
// Only one agent at a time may write to a space, so the action must wait.
func (d *driver) blockedBySubagent(action run.Action) bool {
	if action.Kind != run.ActionWrite && action.Kind != run.ActionShell {
		return false
	}
	return slices.ContainsFunc(d.subagents, func(subagent run.Run) bool { return !subagent.ReadOnly() })
}

// denyGate refuses a tool call, tells the agent why, and records the denial in the run's log.
func (d *driver) denyGate(gate adapter.Gate, reason string) error {
	denied := run.Denied(gate.Action, reason)
	event := denied.Event()
	return d.sendAnswer(adapter.Answer{GateID: gate.ID, Reason: reason}, note{Denied: &denied, Event: &event})
}

// withdrawGate refuses a tool call only because its turn is being cut short. That does not count as a denial.
func (d *driver) withdrawGate(gate adapter.Gate) error {
	return d.sendAnswer(adapter.Answer{GateID: gate.ID}, note{})
}

// sendAnswer sends the answer to a gate, and journals n with it.
func (d *driver) sendAnswer(answer adapter.Answer, n note) error {
	delete(d.hookJobs, "before "+answer.GateID)
	n.Command = &adapter.Command{Answer: &answer}
	return d.send("answer "+answer.GateID, n, nil)
}

// expireApprovals denies the requests that have waited too long for a person. The oldest comes first, so only that is looked at.
func (d *driver) expireApprovals(ctx context.Context) error {
	if len(d.approvals) == 0 || time.Now().Before(d.approvals[0].ExpiresAt) {
		return nil
	}
	err := d.DB.Write(ctx, func(tx *store.Tx) error {
		r, err := tx.LockRun(ctx, d.RunID)
		if err != nil {
			return err
		}
		return approval.Expire(ctx, tx, r, time.Now(), "nobody answered within an hour")
	})
	if err != nil {
		return fmt.Errorf("expire the run's approvals: %w", err)
	}
	return nil
}
