package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
)

// maxLeftOutLines is how many left-out files a warning names. `dispatch show` prints the whole list.
const maxLeftOutLines = 10

// report prints how a closed run ended, and returns the exit status for that outcome. With suggestNext it also
// suggests a next command. A plan or proposal that waits for approval is pointed out in either case.
func (a *app) report(log run.Log, suggestNext bool) error {
	a.stdout.endLine()
	a.stderr.wraps = a.showsRichly()
	id := run.ShortID(log.ID)
	if text := formatDeliverables(log.Deliverables); text != "" {
		a.notef("\n%s", text)
	}
	mark, look := outcomeMark(log)
	usage := log.Usage
	usage.CostMicros = max(log.CostMicros, log.ChainCostMicros)
	a.stderr.line(look, "\n%s %s · %s · %s · %s%s", mark, log.Outcome(), summarizeWork(log), formatCost(usage), elapsed(log), labelled(" ·", formatNotes(log)))

	if !log.Delivered {
		a.notef("%s\n%s", log.Summary, log.Remedy)
	}
	if denied := len(log.DeniedActions); denied > 0 {
		a.warnf("Denied: %s. `%s show %s` lists them.", plural(denied, "tool call"), a.program, id)
	}
	a.warnOfPendingMessages(log)
	a.warnOfLeftOut(log.ID, log.Repos)
	// If the failed save is why the run failed, the summary above has said so already.
	if log.SaveError != "" && log.ErrorCode != run.CodeSaveFailed {
		a.stderr.line(red, "The work could not be saved, and is still in the space: %s", log.SaveError)
	}

	awaitsApproval := (log.Plan != nil || log.Proposal != nil) && log.ApprovedAs == ""
	switch {
	case awaitsApproval:
		a.notef("Next: %s approve %s", a.program, id)
	case suggestNext && hasWorkToFetch(log) && log.Delivered && log.ReplayOf == "":
		a.notef("Next: %[1]s diff %[2]s, then %[1]s land %[2]s or %[1]s fetch %[2]s", a.program, id)
	case suggestNext && hasWorkToFetch(log) && log.ReplayOf == "":
		a.notef("Next: %[1]s diff %[2]s, then %[1]s fetch %[2]s", a.program, id)
	case suggestNext && log.Delivered && log.ReplayOf == "":
		a.notef("Next: %s run --space %s \"…\"", a.program, shellQuote(log.SpaceName))
	}
	return exitStatusOf(log)
}

// summarizeWork says in a few words what a closed run changed. A compaction changes no files: the work in its log
// is that of the runs before it.
func summarizeWork(log run.Log) string {
	switch {
	case log.Compaction && log.Delivered:
		return "conversation summarised"
	case log.Compaction:
		return "nothing summarised"
	case log.SaveError != "":
		return "work not saved"
	}
	return formatChanges(log.Repos...) + formatLeftOutCount(log.Repos)
}

func hasWorkToFetch(log run.Log) bool {
	changed := func(work run.Work) bool { return work.Changed() || work.FilesChanged != 0 }
	return !log.Compaction && slices.ContainsFunc(log.Repos, changed)
}

// exitStatusOf returns nil for a run that delivered, and otherwise the exitStatus for its outcome.
func exitStatusOf(log run.Log) error {
	switch {
	case log.Delivered:
		return nil
	case log.Status == run.Completed:
		return exitNotDelivered
	}
	return exitFailed
}

// warnOfPendingMessages says what became of the messages that the agent had not read when its run ended.
func (a *app) warnOfPendingMessages(log run.Log) {
	if log.FollowedBy != "" {
		a.warnf("A message that was still waiting has started run %[2]s: `%[1]s attach %[2]s` or `%[1]s stop %[2]s`.",
			a.program, run.ShortID(log.FollowedBy))
	}
	if log.HeldMessages > 0 {
		a.warnf("The agent did not get %s. No run was started: the next one gets what waits, as with `%s run --space %s 'go on'`.",
			plural(log.HeldMessages, "message"), a.program, shellQuote(log.SpaceName))
	}
}

// warnOfLeftOut names the files that were left out of a run's saved work.
func (a *app) warnOfLeftOut(runID string, works []run.Work) {
	lines := run.LeftOutLines(works, maxLeftOutLines)
	if len(lines) == 0 {
		return
	}
	a.warnf("Left out of the saved work:\n  %s", strings.Join(lines, "\n  "))
	a.notef("Only the space's worktree has such a file. While that exists, `%s fetch %s --file PATH` prints it.", a.program, run.ShortID(runID))
}

func countLeftOut(works []run.Work) int {
	total := 0
	for _, work := range works {
		total += work.LeftOut.Count()
	}
	return total
}

// formatLeftOutCount returns a suffix such as ", 2 items left out", or "" if the saved work is complete.
func formatLeftOutCount(works []run.Work) string {
	total := countLeftOut(works)
	if total == 0 {
		return ""
	}
	return ", " + plural(total, "item") + " left out"
}

// formatDeliverables returns what a run produced besides changes to files, one item after another.
func formatDeliverables(deliverables run.Deliverables) string {
	var lines []string
	if deliverables.Plan != nil {
		lines = append(lines, "Plan: "+deliverables.Plan.String())
	}
	if proposal := deliverables.Proposal; proposal != nil {
		lines = append(lines, fmt.Sprintf("Proposal, for %s: %s", formatCents(proposal.BudgetCents), proposal.Goal))
		for _, ticket := range proposal.Tickets {
			ticket.Title = ticket.Role + ": " + ticket.Title
			lines = append(lines, ticket.String())
		}
	}
	for _, finding := range deliverables.Findings {
		place := finding.Path
		if finding.Line > 0 {
			place += fmt.Sprint(":", finding.Line)
		}
		line := fmt.Sprintf("[%s] %s (%s)\n  %s", finding.Severity, finding.Title, cmp.Or(place, "general"), finding.Detail)
		lines = append(lines, strings.TrimSpace(line))
	}
	for _, link := range deliverables.PullRequests {
		lines = append(lines, "Pull request: "+link)
	}
	if len(deliverables.Output) > 0 {
		lines = append(lines, "Output: "+string(deliverables.Output))
	}
	return strings.Join(lines, "\n")
}
