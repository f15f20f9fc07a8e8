package cli

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/dispatch/dispatch/internal/core/run"
)

func (a *app) treeCommand() *cobra.Command {
	return queryCommand(a, "tree [RUN]", "Show a run among its recoveries, retries, subagents and forks", runArgRoute("lineage"), a.printLineage)
}

// printLineage prints runs as an indented tree. The server lists each run after its parent.
func (a *app) printLineage(lineage []run.Log) {
	var total run.Usage
	depths := map[string]int{lineage[0].BranchedFrom(): -1} // This gives the root depth 0.
	for _, log := range lineage {
		depth := depths[cmp.Or(log.ParentRunID, log.SpawnedBy, log.BranchedFrom())] + 1
		depths[log.ID] = depth
		branch := ""
		if depth > 0 {
			branch = strings.Repeat("  ", depth-1) + "└ "
		}
		kind := ""
		switch {
		case log.SpawnedBy != "":
			kind = "subagent for " + strconv.Quote(run.Headline(log.Task, 30))
		case log.Branching() != "":
			kind = log.Branching()
		case depth > 0 && log.ChainID == log.ID:
			kind = "retried by " + log.RequestedBy
		}
		// A subagent's usage is already part of its parent's.
		if log.SpawnedBy == "" {
			total = total.Add(log.Usage)
		}
		mark, look := outcomeMark(log)
		facts := commaList(formatAttempt(log), kind, log.Outcome(), formatCost(log.Usage), formatSubagentCost(log))
		summary := run.Headline(cmp.Or(log.Summary, log.WaitingFor), 70)
		a.stdout.line(look, "%s%s %s  %s  %s", branch, mark, run.ShortID(log.ID), facts, summary)
	}
	a.stdout.line(dim, "%s in all, for: %s", formatCost(total), lineage[0].Task)
}
