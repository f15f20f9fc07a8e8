package driver

import (
	"context"
	"slices"

	"github.com/dispatch/dispatch/internal/adapter"
	"github.com/dispatch/dispatch/internal/approval"
	"github.com/dispatch/dispatch/internal/policy"
	"github.com/dispatch/dispatch/internal/run"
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
		decision, err := d.Guard.Decide(ctx, gate.Action)
		if err != nil {
			return false, err
		}
		effect, reason := decision.Effect, decision.Reason()
		if effect == policy.Prompt {
			if effect, reason, err = d.ask(ctx, gate, reason); err != nil {
				return false, err
			}
		}
		if effect == policy.Prompt {
			d.asked[gate.ID] = true
			continue
		}
		if decision.Effect != policy.Prompt || effect != policy.Allow {
			decision.Classes = nil
		}
		d.Guard.Cover(decision.Classes)
		return true, d.answer(gate, effect == policy.Allow, reason)
	}
	return false, nil
}

// outwritten reports whether an action must wait because a subagent has the right to write.
func (d *driver) outwritten(action run.Action) bool {
	return (action.Kind == run.ActionWrite || action.Kind == run.ActionShell) && slices.ContainsFunc(d.subagents, func(child run.Run) bool { return !child.ReadOnly() })
}

// ask puts a call to a human. The effect stays Prompt until one has answered.
func (d *driver) ask(ctx context.Context, gate adapter.Gate, why string) (policy.Effect, string, error) {
	a, err := approval.Ask(ctx, d.DB, d.RunID, gate.ID, run.Approval{Action: &gate.Action, Text: why})
	switch a.State {
	case run.ApprovalGranted:
		return policy.Allow, "", err
	case run.ApprovalDenied:
		return policy.Deny, a.Refusal(), err
	default:
		return policy.Prompt, "", err
	}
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
