package cli

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
)

// report prints a closed run's outcome and, with hint, the next command, and returns its exit status.
func (a *app) report(l run.Log, hint bool) error {
	a.out.endLine()
	id := run.ShortID(l.ID)
	if text := deliverables(l.Deliverables); text != "" {
		a.err.line(plain, "\n%s", text)
	}
	mark, look := lookOf(l)
	l.CostMicros = max(l.CostMicros, l.ChainCostMicros)
	changed, some := changes(l.Repos...)
	changed += leftOutCount(l.Repos)
	if l.SaveError != "" {
		changed = "work not saved"
	}
	if l.Compaction { // whose log holds the work of the runs before it
		if changed, some = "nothing summarised", false; l.Delivered {
			changed = "conversation summarised"
		}
	}
	a.err.line(look, "\n%s %s · %s · %s · %s", mark, l.Outcome(), changed, cost(l.Usage), elapsed(l))
	if !l.Delivered {
		a.err.line(plain, "%s\n%s", l.Summary, l.Remedy)
	}
	if n := len(l.DeniedActions); n > 0 {
		a.err.line(yellow, "Denied: %s. `%s show %s` lists them.", plural(n, "tool call"), a.name, id)
	}
	a.mentionFollower(l)
	a.warnLeftOut(l.ID, l.Repos)
	if l.SaveError != "" && l.ErrorCode != run.CodeSaveFailed { // which has it as its cause
		a.err.line(red, "The work could not be saved, and is still in the space: %s", l.SaveError)
	}
	switch {
	case (l.Plan != nil || l.Proposal != nil) && l.ApprovedAs == "":
		a.err.line(plain, "Next: %s approve %s", a.name, id)
	case !hint:
	case some:
		a.err.line(plain, "Next: %[1]s diff %[2]s, then %[1]s fetch %[2]s", a.name, id)
	case l.Delivered:
		a.err.line(plain, "Next: %s run --space %s \"…\"", a.name, quoted(l.SpaceName))
	}
	return statusOf(l)
}

func (a *app) mentionFollower(l run.Log) {
	if l.FollowedBy != "" {
		a.err.line(yellow, "A message that was still waiting has started run %[2]s: `%[1]s attach %[2]s` or `%[1]s stop %[2]s`.", a.name, run.ShortID(l.FollowedBy))
	}
	if l.HeldMessages > 0 {
		a.err.line(yellow, "The agent did not get %s. No run was started: the next one gets what waits, as with `%s run --space %s`.",
			plural(l.HeldMessages, "message"), a.name, quoted(l.SpaceName))
	}
}

func statusOf(l run.Log) error {
	switch {
	case l.Delivered:
		return nil
	case l.Status == run.Completed:
		return exitNotDelivered
	}
	return exitFailed
}

func deliverables(d run.Deliverables) string {
	var lines []string
	if d.Plan != nil {
		lines = append(lines, "Plan: "+d.Plan.String())
	}
	if p := d.Proposal; p != nil {
		lines = append(lines, fmt.Sprintf("Proposal, for %s: %s", run.Dollars(p.BudgetCents*run.MicrosPerCent), p.Goal))
		for _, ticket := range p.Tickets {
			ticket.Title = ticket.Role + ": " + ticket.Title
			lines = append(lines, ticket.String())
		}
	}
	for _, f := range d.Findings {
		place := f.Path
		if f.Line > 0 {
			place += fmt.Sprint(":", f.Line)
		}
		lines = append(lines, strings.TrimSpace(fmt.Sprintf("[%s] %s (%s)\n  %s", f.Severity, f.Title, cmp.Or(place, "general"), f.Detail)))
	}
	for _, url := range d.PullRequests {
		lines = append(lines, "Pull request: "+url)
	}
	if len(d.Output) > 0 {
		lines = append(lines, "Output: "+string(d.Output))
	}
	return strings.Join(lines, "\n")
}
