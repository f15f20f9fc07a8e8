package run

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// MaxRecoveries is how often a chain is dispatched again after a failure that may pass.
const MaxRecoveries = 3

// CodeSaveFailed is the error code of a run whose agent finished, and whose work could not be saved.
const CodeSaveFailed = "saveFailed"

// maxWaits is how many attempts a chain may lose to short rate limits for free.
const maxWaits = 5

// maxSummaryBytes keeps the workflow's result small, whatever the agent wrote.
const maxSummaryBytes = 1500

// Ending is what is known about how an agent stopped.
type Ending struct {
	StoppedBy string   `json:"stoppedBy,omitempty"`
	Failure   *Failure `json:"failure,omitempty"`
	Refused   bool     `json:"refused,omitempty"`
	// Spoke is set by any text, thinking or tool call.
	Spoke bool `json:"spoke,omitempty"`
	// Calls counts the tool calls, and Denied those that were not let through.
	Calls  int `json:"calls,omitempty"`
	Denied int `json:"denied,omitempty"`
}

// Conclude classifies the run. lastWords become the summary only of a run that delivered.
func (r *Run) Conclude(e Ending, lastWords string) {
	missing := strings.Join(r.MissingTools(), " and ")
	r.Ending, r.StoppedBy = &e, e.StoppedBy
	r.WaitingFor, r.PausedBy, r.Paused = "", "", false
	again := fmt.Sprintf("`dispatch run --space %s`", r.SpaceName)
	allDenied := e.Calls > 0 && e.Denied >= e.Calls
	switch {
	case e.StoppedBy != "":
		r.Verdict, r.Summary = Verdict{Status: Errored, Liveness: Failed}, "Stopped by "+e.StoppedBy+"."
		r.Remedy = "To go on, use " + again + "."
	case e.Failure != nil:
		r.Verdict, r.Summary, r.ErrorCode = e.Failure.Family.verdict(), e.Failure.Message, e.Failure.Code
		r.Remedy = strings.ReplaceAll(remedies[e.Failure.Family], "RUN", ShortID(r.ID))
		if e.Failure.Code == CodeDiskFull {
			r.Remedy = fmt.Sprintf("What it wrote is still in the space. Delete that in `dispatch takeover %s`, or fetch the rest and `dispatch space rm --force %[1]s`.", r.SpaceName)
		}
		if e.Failure.Code == CodeLimit {
			r.Remedy = "Go on with " + again + ". To allow more, add --memory, or raise the server's DISPATCH_RUN_MEMORY, _PROCESSES, _DISK or _OUTPUT."
		}
		if e.Failure.Code == CodeMonthlyBudget {
			r.Remedy = "Raise the budget in the team file and `dispatch apply` it, or wait for the next month; then `dispatch retry " + ShortID(r.ID) + "`."
		}
	case e.Refused:
		r.Verdict, r.Summary = Verdict{Status: Completed, Liveness: Blocked}, "The model refused the task."
		r.Remedy = "Reword the task, or choose another model, with " + again + "."
	case missing != "":
		r.Verdict = Verdict{Status: Completed, Liveness: Empty, ErrorFamily: SilentRun}
		r.Summary = "The agent stopped without calling " + missing + ", so nothing was delivered."
		r.Remedy = "Ask again with " + again + ", or choose a model that calls tools reliably."
		if allDenied {
			r.Summary += fmt.Sprintf(" Every tool call that it made was denied (%d).", e.Calls)
		}
	case allDenied:
		r.Verdict, r.Summary = Verdict{Status: Completed, Liveness: Blocked}, fmt.Sprintf("Every tool call was denied (%d).", e.Calls)
		r.Remedy = "Change the rule with `dispatch policy set`, or stay attached to approve, then " + again + "."
		if r.Mode.Profile().ReadOnly { // whose denials no rule lifts
			r.Remedy = fmt.Sprintf("Nothing may change in %s mode: for that, use `dispatch run --space %s --mode chat`. `dispatch policy explain` names any other rule.", r.Mode, r.SpaceName)
		}
	case !e.Spoke:
		r.Verdict, r.Summary = Verdict{Status: Completed, Liveness: Empty, ErrorFamily: SilentRun}, "The agent ended with no output at all."
		r.Remedy = "Check the model's name and base URL, then ask again with " + again + "."
	case r.SaveError != "":
		r.Verdict, r.ErrorCode = SandboxInfrastructure.verdict(), CodeSaveFailed
		r.Summary = "The agent finished, but its work could not be saved: " + r.SaveError
		r.Remedy = "The work is still in the space. Fix the cause (`dispatch doctor` checks the host), and the next " + again + " saves it."
	default:
		r.Verdict, r.Summary = Verdict{Status: Completed, Liveness: Finished, Delivered: true}, cmp.Or(strings.TrimSpace(lastWords), "Done.")
	}
	if r.GoalID != "" && !r.Delivered && r.ErrorCode != CodeMonthlyBudget { // running it again by hand would take it out of its goal
		r.Remedy = "It is a segment of a goal: `dispatch goal show " + ShortID(r.GoalID) + "` says what follows."
	}
	r.Summary = Clip(Readable(r.Summary), maxSummaryBytes)
}

func (f Family) verdict() Verdict {
	v := Verdict{Status: Errored, Liveness: Failed, ErrorFamily: f}
	switch f {
	case SilentRun:
		v.Liveness = Stalled
	case ProcessLost:
		v.Liveness = Dead
	}
	return v
}

var remedies = map[Family]string{
	SilentRun:             "See where it hung with `dispatch events RUN`. If the step is just slow, run it again with a longer --silence.",
	ProcessLost:           "Check the host for a reboot or a lack of memory, then `dispatch retry RUN`.",
	TransientUpstream:     "Check the provider's status and your limits, then `dispatch retry RUN`.",
	SandboxInfrastructure: "Fix the cause (`dispatch doctor` checks the host), then `dispatch retry RUN`.",
	BudgetExceeded:        "The work so far is saved. To go on, run again in the same space with a larger --budget.",
	Unknown:               "Fix the cause (`dispatch events RUN` has the details), then `dispatch retry RUN`, with --model if that was wrong.",
}

// Families lists the error families.
func Families() []Family { return slices.Sorted(maps.Keys(remedies)) }

// Validate checks that the family exists.
func (f Family) Validate() error {
	if _, ok := remedies[f]; !ok {
		return Invalidf("unknown error family %q: choose silentRun, processLost, transientUpstream, sandboxInfrastructure, budgetExceeded or unknown", f)
	}
	return nil
}

// Recovery is the decision to dispatch a failed run again.
type Recovery struct {
	NotBefore time.Time
	// Recoveries is the chain's count, this one included if it counts.
	Recoveries int
	// Waits counts those that did not.
	Waits int
}

// Recover decides whether a concluded run is tried again. A provider's reset time uses up no attempt.
func (r Run) Recover(now time.Time, backoff time.Duration) (Recovery, bool) {
	if r.ErrorFamily != ProcessLost && r.ErrorFamily != TransientUpstream {
		return Recovery{}, false
	}
	// A provider that keeps naming a reset just ahead, and never honours it, is an outage like any other.
	at := r.Ending.Failure.RetryAt
	if !at.IsZero() && (at.Sub(now) > 5*time.Minute || r.Waits < maxWaits) {
		return Recovery{NotBefore: at, Recoveries: r.Recoveries, Waits: r.Waits + 1}, true
	}
	if r.ErrorFamily == TransientUpstream {
		backoff *= 5 // a provider needs longer to mend than a process needs to start
	}
	return Recovery{NotBefore: now.Add(backoff << (2 * r.Recoveries)), Recoveries: r.Recoveries + 1, Waits: r.Waits}, r.Recoveries < MaxRecoveries
}
