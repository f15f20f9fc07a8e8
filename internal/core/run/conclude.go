package run

import (
	"cmp"
	"fmt"
	"strings"
	"unicode"
)

// maxSummaryBytes keeps the workflow's result small, however much the agent wrote.
const maxSummaryBytes = 1500

// Ending is what is known about how an agent ended.
type Ending struct {
	// StoppedBy is who had the agent ended, if anybody did.
	StoppedBy string   `json:"stoppedBy,omitempty"`
	Failure   *Failure `json:"failure,omitempty"`
	// Refused is set if the model declined the task.
	Refused bool `json:"refused,omitempty"`
	// Spoke is set if the agent produced any text, thinking or tool call.
	Spoke bool `json:"spoke,omitempty"`
	// Calls counts the agent's tool calls, and Denied those among them that were not allowed.
	Calls  int `json:"calls,omitempty"`
	Denied int `json:"denied,omitempty"`
}

// Interrupted reports whether the agent was stopped or failed, and so did not end by its own choice.
func (e Ending) Interrupted() bool { return e.StoppedBy != "" || e.Failure != nil }

func (e Ending) allCallsDenied() bool { return e.Calls > 0 && e.Denied >= e.Calls }

// Conclude is a run's last transition. It closes the run with the verdict, the summary and the remedy that follow
// from how its agent ended. The agent's last words become the summary only if the run delivered, so that they never
// hide what went wrong.
func (r *Run) Conclude(ending Ending, lastWords string) {
	r.advance(PhaseClosed)
	r.Ending = &ending
	r.StoppedBy = ending.StoppedBy
	r.WaitingFor = ""
	r.Resume()

	r.classify(ending, lastWords)
	r.Summary = Clip(Readable(r.Summary), maxSummaryBytes)

	// The usual remedies say to run it again by hand, which would take a goal's segment out of its goal.
	if r.GoalID != "" && !r.Delivered && r.ErrorCode != CodeMonthlyBudget {
		r.Remedy = "It is a segment of a goal: `dispatch goal show " + ShortID(r.GoalID) + "` says what follows."
	}
	// A subagent can be neither retried nor talked to.
	if r.Subagent() && !r.Delivered {
		r.Remedy = "It is a subagent, and its parent was told: `dispatch show " + ShortID(r.SpawnedBy) + "` says how that went on."
	}
}

// classify sets the verdict, the summary and the remedy. The first case that applies wins.
func (r *Run) classify(ending Ending, lastWords string) {
	missing := r.MissingTools()
	switch {
	case ending.StoppedBy != "":
		r.Verdict = Verdict{Status: Errored, Liveness: Failed}
		r.Summary = "Stopped by " + ending.StoppedBy + "."
		r.Remedy = "To go on, use " + r.RunAgainCommand(goOn) + "."

	case ending.Failure != nil:
		r.Verdict = ending.Failure.Family.verdict()
		r.Summary = ending.Failure.Message
		r.ErrorCode = ending.Failure.Code
		r.SuggestedLimits = r.raisedLimit(ending.Failure)
		r.Remedy = r.remedyFor(ending.Failure)

	case ending.Refused:
		r.Verdict = Verdict{Status: Completed, Liveness: Blocked}
		r.Summary = "The model refused the task."
		r.Remedy = "Reword the task in " + r.RunAgainCommand("PROMPT") + ", or use " + r.retryCommand("--model", "MODEL") + "."

	case r.GaveUp != "" && r.SaveError == "":
		r.Verdict = Verdict{Status: Completed, Liveness: Blocked}
		r.Summary = "The agent gave up: " + r.GaveUp
		r.ErrorCode = CodeGaveUp
		r.Remedy = "What it did is saved. Give it what it lacks with " + r.RunAgainCommand("PROMPT") + ", or use " + r.retryCommand("--model", "MODEL") + "."
	case len(missing) > 0:
		r.Verdict = Verdict{Status: Completed, Liveness: Empty, ErrorFamily: SilentRun}
		r.Summary = "The agent stopped without calling " + strings.Join(missing, " and ") + ", so nothing was delivered."
		if ending.allCallsDenied() {
			r.Summary += fmt.Sprintf(" Every tool call that it made was denied (%d).", ending.Calls)
		}
		r.Remedy = "Ask again with " + r.retryCommand() + ", or add --model for one that calls tools reliably."

	case ending.allCallsDenied():
		r.Verdict = Verdict{Status: Completed, Liveness: Blocked}
		r.Summary = fmt.Sprintf("Every tool call was denied (%d).", ending.Calls)
		r.Remedy = r.remedyForDenials()

	case !ending.Spoke:
		r.Verdict = Verdict{Status: Completed, Liveness: Empty, ErrorFamily: SilentRun}
		r.Summary = "The agent ended with no output at all."
		r.Remedy = "Check the model's name and base URL, then ask again with " + r.retryCommand() + "."

	case r.SaveError != "":
		r.Verdict = SandboxInfrastructure.verdict()
		r.Summary = "The agent finished, but its work could not be saved: " + r.SaveError
		r.ErrorCode = CodeSaveFailed
		r.Remedy = "The work is still in the space. Fix the cause (`dispatch doctor` checks the host), and the next run saves it: " + r.RunAgainCommand(goOn) + "."

	case r.Check != nil && !r.Check.Passed && r.GoalID == "":
		// For a goal, the check decides whether the goal is complete, and a segment may well end before it passes.
		r.Verdict = Verdict{Status: Completed, Liveness: Blocked}
		r.Summary = r.Check.Report(10)
		r.ErrorCode = CodeCheckFailed
		r.Remedy = fmt.Sprintf("The work is saved, and `dispatch show %s` has more of the output. `dispatch retry %[1]s` has the agent try again.", ShortID(r.ID))
	default:
		r.Verdict = Verdict{Status: Completed, Liveness: Finished, Delivered: true}
		r.Summary = cmp.Or(strings.TrimSpace(lastWords), "Done.")
	}
}

// goOn is the prompt of a run that only takes up the work of the one before it, as a word for a shell.
const goOn = "'go on'"

// RunAgainCommand returns the command, in backquotes, that starts another run in the same space with the given arguments.
func (l Log) RunAgainCommand(arguments string) string {
	return fmt.Sprintf("`dispatch run --space %s %s`", shellWord(l.SpaceName), arguments)
}

// retryCommand returns the command, in backquotes, that retries the run.
func (l Log) retryCommand(flags ...string) string {
	return "`" + strings.Join(append([]string{"dispatch retry", ShortID(l.ID)}, flags...), " ") + "`"
}

// shellWord quotes a name if a shell would not read it as one word. Workflows import this package, so it uses no shell parser.
func shellWord(name string) string {
	special := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-_./", r)
	}
	if !strings.ContainsFunc(name, special) {
		return name
	}
	return "'" + strings.ReplaceAll(name, "'", `'\''`) + "'"
}

// remedyFor tells the user what to do about a failure. A few codes have a remedy of their own, and the rest have their family's.
func (r Run) remedyFor(failure *Failure) string {
	if r.OnlyReplays() && !r.StartedAt.IsZero() {
		return "None is needed if the original ended here too. To go on with the real model, replay it with --live-from STEP."
	}
	switch failure.Code {
	case CodeRepoFile:
		return fmt.Sprintf("Mend the file and commit it. Then start a new run, or `dispatch space refresh %s` and `dispatch retry %s`.", shellWord(r.SpaceName), ShortID(r.ID))
	case CodeDiskFull:
		return fmt.Sprintf("What it wrote is still in the space. Delete that in `dispatch takeover %s`, or fetch the rest and `dispatch space rm --force %[1]s`.", shellWord(r.SpaceName))
	case CodeLimit:
		return "Go on with " + r.retryCommand() + ". To allow more, add --memory SIZE, or raise the server's DISPATCH_RUN_MEMORY, _PROCESSES, _DISK or _OUTPUT."
	case CodeMonthlyBudget:
		return "Raise the budget in the team file and `dispatch apply` it, or wait for the next month; then `dispatch retry " + ShortID(r.ID) + "`."
	case CodeKeyMissing, CodeKeyRejected:
		return "Set the key in your shell or with `dispatch credentials set`, then " + r.retryCommand() + "."
	}
	raised := r.raisedLimit(failure)
	return strings.NewReplacer("RUN", ShortID(r.ID), "RAISED", strings.Join(raised.Flags(), " ")).Replace(remedies[failure.Family])
}

// raisedLimit doubles the limit that a failure has reached. It is zero if no limit of the run's own was the cause.
func (r Run) raisedLimit(failure *Failure) RetryLimits {
	switch {
	case failure.Family == BudgetExceeded && failure.Code != CodeMonthlyBudget:
		return RetryLimits{BudgetCents: r.doubledLimits().BudgetCents}
	case failure.Family == SilentRun:
		return RetryLimits{Silence: r.doubledLimits().Silence}
	}
	return RetryLimits{}
}

// remedyForDenials tells the user what to do about a run whose every tool call was denied.
func (r Run) remedyForDenials() string {
	// No policy rule can lift what a read-only mode denies.
	if r.Mode.Profile().ReadOnly {
		return fmt.Sprintf("Nothing may change in %s mode: for that, use %s. `dispatch policy explain COMMAND` names any other rule.", r.Mode, r.RunAgainCommand("--mode chat "+goOn))
	}
	// Nor can one lift a repo's own rule, which is read from the commit that the space is based on.
	return fmt.Sprintf("`dispatch show %s` names the rule. Change it with `dispatch policy set TARGET allow`, or stay attached to approve. "+
		"For a repo rule, commit a change to .claude/settings.json and run `dispatch sync %s`. Then %s.", ShortID(r.ID), shellWord(r.SpaceName), r.retryCommand())
}
