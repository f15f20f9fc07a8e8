package claude

import (
	"cmp"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/agent/adapter"
	"github.com/dispatch/dispatch/internal/core/run"
)

// turn decides when the agent is idle, and how its turn ended.
type turn struct {
	resuming bool
	ready    bool
	// broken is set once the process is of no more use. No later Idle hides that failure.
	broken bool
	// waiting holds the messages that are sent and not yet taken. Each is owed a turn.
	waiting map[string]bool
	// background counts the open tasks. Each starts a turn when it ends.
	background int
	// outcome is what the next Idle will say, and nil when none is due.
	outcome *adapter.Idle
	// apiError is the CLI's own name for the model call that has just failed.
	apiError string
}

// take counts on the CLI's echo of a message, which comes once that is in the conversation.
func (t *turn) take(id string) []adapter.Signal {
	if id == "" || !t.waiting[id] {
		return nil
	}
	delete(t.waiting, id)
	// An Idle is due even if no result follows, as when a resumed session already has the message.
	t.outcome = cmp.Or(t.outcome, &adapter.Idle{})
	return []adapter.Signal{{Taken: id}}
}

// lifecycle covers a message that ends with no echo.
func (t *turn) lifecycle(id, state string) []adapter.Signal {
	switch state {
	case "completed":
		return t.take(id)
	case "cancelled":
		delete(t.waiting, id)
	}
	return nil
}

// end takes a result. It does not wait for the CLI to call itself idle, which it may never do.
func (t *turn) end(out *output) []adapter.Signal {
	said := cmp.Or(strings.Join(out.Errors, "; "), out.Text, "no reason given")
	switch {
	case !t.ready && t.resuming:
		return t.abort(run.ProcessLost, adapter.CodeSessionLost, "Claude Code could not resume its session: "+said)
	case !t.ready:
		return t.abort(run.SandboxInfrastructure, out.Subtype, "Claude Code did not start: "+said)
	case out.StopReason == "refusal":
		t.outcome = &adapter.Idle{Refused: true}
	case out.IsError || out.Subtype != "success" || cmp.Or(out.TerminalReason, "completed") != "completed":
		t.outcome = &adapter.Idle{Failure: &run.Failure{
			Family:  t.family(out.APIStatus),
			Code:    adapter.Excerpt(cmp.Or(out.APIErrorType, t.apiError, out.TerminalReason, out.Subtype)),
			Message: adapter.Excerpt(said),
		}}
	default:
		t.outcome = &adapter.Idle{}
	}
	t.apiError = ""
	return t.settle()
}

// family falls back on the CLI's name for the error where there is no status, as after a broken connection.
func (t *turn) family(status int) run.Family {
	if status == 0 && slices.Contains([]string{"server_error", "overloaded", "rate_limit"}, t.apiError) {
		return run.TransientUpstream
	}
	return run.FamilyOfStatus(status)
}

// settle yields the Idle that is due, unless another turn is sure to follow.
func (t *turn) settle() []adapter.Signal {
	idle := t.outcome
	if idle == nil || t.broken || len(t.waiting) > 0 || (t.background > 0 && idle.Failure == nil) {
		return nil
	}
	t.outcome = nil
	return []adapter.Signal{{Idle: idle}}
}

func (t *turn) abort(family run.Family, code, message string) []adapter.Signal {
	if t.broken {
		return nil
	}
	t.broken = true
	return []adapter.Signal{{Idle: &adapter.Idle{Failure: &run.Failure{Family: family, Code: adapter.Excerpt(code), Message: adapter.Excerpt(message)}}}}
}
