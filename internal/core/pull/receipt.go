package pull

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
)

// The receipt stands between these two lines of a description. People may edit the rest.
const (
	receiptStart = "<!-- dispatch:receipt -->"
	receiptEnd   = "<!-- dispatch:receipt-end -->"
)

// maxListed is how many approvals, and how many denials, a receipt spells out.
const maxListed = 10

// Receipt is what the server knows about the work on a pull request. No agent has a say in it.
type Receipt struct {
	// Runs are those of the space, oldest first, up to the one whose work was pushed.
	Runs      []run.Log
	Approvals []run.Approval
	// Tree is the worktree that was pushed.
	Tree   string
	Pushed Pushed
}

// String returns the receipt in Markdown, with the lines that mark its start and its end.
func (r Receipt) String() string {
	var models, denials, approvals []string
	var costMicros int64
	estimated := ""
	for _, log := range r.Runs {
		if log.SpawnedBy == "" { // a subagent's cost is part of its parent's
			costMicros += log.CostMicros
		}
		if log.Estimated {
			estimated = ", partly estimated"
		}
		used := []run.Model{log.Model}
		for _, share := range log.ServedBy {
			used = append(used, share.Model)
		}
		for _, model := range used {
			if name := Code(string(model), 100); !slices.Contains(models, name) {
				models = append(models, name)
			}
		}
		for _, denied := range log.DeniedActions {
			denials = append(denials, Code(denied.Tool+" "+denied.Detail, 120))
		}
	}
	for _, approval := range r.Approvals {
		if approval.Action != nil && approval.State == run.ApprovalGranted {
			approvals = append(approvals, Code(approval.Headline(), 120)+" by "+Code(approval.DecidedBy, 60))
		}
	}
	last := r.Runs[len(r.Runs)-1]
	lines := []string{
		"**Receipt**, written by the Dispatch server",
		"",
		"- **Check:** " + r.check(last),
		fmt.Sprintf("- **Run:** %s by %s, %s", Code(run.ShortID(last.ID), 8), Code(last.AgentName, 64), last.Outcome()),
		"- **Model:** " + strings.Join(models, ", "),
		"- **Cost:** " + run.Dollars(costMicros) + estimated,
		"- **Approvals:**" + listed(approvals),
		"- **Denials:**" + listed(denials),
	}
	// An agent's command could otherwise hold one of the two marking lines.
	text := strings.ReplaceAll(strings.Join(lines, "\n"), "<!--", "<\u200b!--")
	return receiptStart + "\n\n---\n\n" + text + "\n\n" + receiptEnd
}

// check says whether the pushed commit passed the run's check.
func (r Receipt) check(last run.Log) string {
	result := last.Check
	switch {
	case result == nil:
		return "none, so " + r.Pushed.Own + " is unverified"
	case result.Commits[r.Tree] != r.Pushed.Work:
		return Code(result.Command, 200) + " was not run on " + r.Pushed.Own + ", which is unverified"
	case !result.Passed:
		return Code(result.Command, 200) + " **failed** on " + r.Pushed.Own
	case r.Pushed.Own != r.Pushed.Head:
		return Code(result.Command, 200) + " passed on " + r.Pushed.Own + ", before that was joined with other people's commits"
	}
	return Code(result.Command, 200) + " passed on " + r.Pushed.Own
}

// listed returns the rest of a list item: "none", or the number of entries with the first of them below it.
func listed(entries []string) string {
	if len(entries) == 0 {
		return " none"
	}
	return fmt.Sprintf(" %d\n  - %s", len(entries), strings.Join(entries[:min(len(entries), maxListed)], "\n  - "))
}

// Description returns the start of a new pull request's description: the agent's account, and the issue that it closes.
func Description(account string, issue int) string {
	var parts []string
	if strings.TrimSpace(account) != "" {
		parts = append(parts, Blockquote(account))
	}
	if issue != 0 {
		parts = append(parts, fmt.Sprintf("Closes #%d", issue))
	}
	return strings.Join(parts, "\n\n")
}

// WithReceipt returns a description with the receipt in place of its earlier one, or else at its end.
func WithReceipt(description string, receipt Receipt) string {
	before, rest, _ := strings.Cut(description, receiptStart)
	_, after, ended := strings.Cut(rest, receiptEnd)
	if !ended {
		before = strings.ReplaceAll(description, receiptStart, "")
	}
	return strings.TrimSpace(strings.TrimSpace(before) + "\n\n" + receipt.String() + after)
}
