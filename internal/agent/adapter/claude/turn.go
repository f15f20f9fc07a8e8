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
	// resuming is set if the CLI was asked to continue an earlier session.
	resuming bool
	// ready is set once the handshake has succeeded.
	ready bool
	// broken is set once the process has failed for good. No Idle is reported after that, so none can hide the failure.
	broken bool
	// waiting holds the IDs of the messages that were sent and not yet taken. The CLI will run a turn for each.
	waiting map[string]bool
	// background counts the CLI's running background tasks. Each starts another turn when it ends.
	background int
	// outcome is the next Idle to report. It is nil if none is due.
	outcome *adapter.Idle
	// apiError is the CLI's own name for the model call that has just failed.
	apiError string
}

// markTaken handles the CLI's echo of a message, which shows that the message is now in the conversation.
func (t *turn) markTaken(id string) []adapter.Signal {
	if id == "" || !t.waiting[id] {
		return nil
	}
	delete(t.waiting, id)
	// An Idle is due even if no result follows, as when a resumed session already has the message.
	if t.outcome == nil {
		t.outcome = &adapter.Idle{}
	}
	return []adapter.Signal{{Taken: id}}
}

// lifecycle handles a message that the CLI finishes or cancels without having echoed it.
func (t *turn) lifecycle(id, state string) []adapter.Signal {
	switch state {
	case "completed":
		return t.markTaken(id)
	case "cancelled":
		delete(t.waiting, id)
	}
	return nil
}

// end handles the result line of a turn. It does not wait for the CLI to report that it is idle, which it may never do.
func (t *turn) end(out *output) []adapter.Signal {
	errorText := strings.Join(out.Errors, "; ")
	reason := cmp.Or(errorText, out.Text, "no reason given")
	completed := out.TerminalReason == "" || out.TerminalReason == "completed"
	switch {
	case !t.ready && t.resuming:
		return t.abort(run.ProcessLost, adapter.CodeSessionLost, "Claude Code could not resume its session: "+reason)
	case !t.ready:
		return t.abort(run.SandboxInfrastructure, out.Subtype, "Claude Code did not start: "+reason)
	case out.StopReason == "refusal":
		t.outcome = &adapter.Idle{Refused: true}
	case out.IsError || out.Subtype != "success" || !completed:
		t.outcome = &adapter.Idle{Failure: &run.Failure{
			Family:  t.family(out.APIStatus),
			Code:    adapter.Excerpt(cmp.Or(out.APIErrorType, t.apiError, out.TerminalReason, out.Subtype)),
			Message: adapter.Excerpt(reason),
		}}
	default:
		t.outcome = &adapter.Idle{}
	}
	t.apiError = ""
	return t.idleIfDue()
}

// family classifies a failed turn by the API's status. If there is none, as after a broken connection, it goes by the CLI's name for the error.
func (t *turn) family(status int) run.Family {
	if status == 0 && slices.Contains([]string{"server_error", "overloaded", "rate_limit"}, t.apiError) {
		return run.TransientUpstream
	}
	return run.FamilyOfStatus(status)
}

// idleIfDue reports the Idle that is due, unless another turn is certain to follow.
func (t *turn) idleIfDue() []adapter.Signal {
	idle := t.outcome
	if idle == nil || t.broken || len(t.waiting) > 0 {
		return nil
	}
	// A failure is reported at once, without waiting for background tasks.
	if t.background > 0 && idle.Failure == nil {
		return nil
	}
	t.outcome = nil
	return []adapter.Signal{{Idle: idle}}
}

// abort reports that the process has failed for good. Only the first such failure is reported.
func (t *turn) abort(family run.Family, code, message string) []adapter.Signal {
	if t.broken {
		return nil
	}
	t.broken = true
	failure := &run.Failure{Family: family, Code: adapter.Excerpt(code), Message: adapter.Excerpt(message)}
	return []adapter.Signal{{Idle: &adapter.Idle{Failure: failure}}}
}
