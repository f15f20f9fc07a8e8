package driver

import (
	"context"
	"slices"
	"time"

	"github.com/dispatch/dispatch/internal/agent/adapter"
	"github.com/dispatch/dispatch/internal/control/approval"
	"github.com/dispatch/dispatch/internal/core/policy"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

// answerGate settles the first tool call that can be settled. A paused run's calls all wait.
func (d *driver) answerGate(ctx context.Context) (acted bool, err error) {
	if d.run.PausedBy != "" {
		return false, nil
	}
	for _, gate := range d.gates {
		if d.asked[gate.ID] || d.outwritten(gate.Action) {
			continue
		}
		effect, reason, err := d.Guard.Judge(ctx, gate.ID, gate.Action)
		if err != nil {
			return false, err
		}
		if effect != policy.Prompt {
			return true, d.answer(gate, effect == policy.Allow, reason)
		}
		d.asked[gate.ID] = true
	}
	return false, nil
}

// outwritten reports whether an action must wait because a subagent has the right to write.
func (d *driver) outwritten(action run.Action) bool {
	return (action.Kind == run.ActionWrite || action.Kind == run.ActionShell) && slices.ContainsFunc(d.subagents, func(child run.Run) bool { return !child.ReadOnly() })
}

func (d *driver) answer(gate adapter.Gate, allow bool, reason string) error {
	n := note{Command: &adapter.Command{Answer: &adapter.Answer{GateID: gate.ID, Allow: allow}}}
	if !allow {
		denied := run.Denied(gate.Action, reason)
		event := denied.Event()
		n.Command.Answer.Reason, n.Denied, n.Event = reason, &denied, &event
	}
	return d.send("answer "+gate.ID, n, nil)
}

// expireApprovals denies what has waited too long for a human.
func (d *driver) expireApprovals(ctx context.Context) error {
	if len(d.approvals) == 0 || time.Now().Before(d.approvals[0].ExpiresAt) {
		return nil
	}
	return d.DB.Write(ctx, func(tx *store.Tx) error {
		r, err := tx.LockRun(ctx, d.RunID)
		if err != nil {
			return err
		}
		return approval.Expire(ctx, tx, r, time.Now(), "nobody answered within an hour")
	})
}
