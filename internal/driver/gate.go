package driver

import (
	"cmp"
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
		if d.asked[gate.ID] {
			continue
		}
		decision, err := d.decide(ctx, gate.Action)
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
		return true, d.answer(gate, effect == policy.Allow, reason)
	}
	return false, nil
}

func (d *driver) decide(ctx context.Context, action run.Action) (decision policy.Decision, err error) {
	guard := d.Guard
	if action.Kind == run.ActionServer && slices.Contains(d.run.RequiredTools(), action.Tool) {
		guard.Required = action.Tool
	}
	if guard.Rules, err = d.DB.Rules(ctx, d.run.WorkspaceID, d.run.AgentID, d.run.SpaceID); err != nil {
		return decision, err
	}
	return policy.Decide(guard, action), nil
}

// ask puts a call to a human. The effect stays Prompt until one has answered.
func (d *driver) ask(ctx context.Context, gate adapter.Gate, why string) (policy.Effect, string, error) {
	a, err := approval.Ask(ctx, d.DB, d.RunID, gate.ID, run.Approval{Action: &gate.Action, Text: why})
	switch a.State {
	case run.ApprovalGranted:
		return policy.Allow, "", err
	case run.ApprovalDenied:
		return policy.Deny, why + " It was not approved: " + cmp.Or(a.Answer, a.DecidedBy+" said no") + ".", err
	default:
		return policy.Prompt, "", err
	}
}

func (d *driver) answer(gate adapter.Gate, allow bool, reason string) error {
	n := note{Command: &adapter.Command{Answer: &adapter.Answer{GateID: gate.ID, Allow: allow}}}
	if !allow {
		denied := run.DeniedAction{Tool: run.Headline(gate.Action.Tool, 100), Detail: run.Headline(gate.Action.Detail(), 200), Reason: run.Headline(reason, 400)}
		event := run.Debug(run.CodeGuard, "denied %s %s: %s", denied.Tool, denied.Detail, denied.Reason)
		n.Command.Answer.Reason, n.Denied, n.Event = reason, &denied, &event
	}
	return d.send("answer "+gate.ID, n, nil)
}
