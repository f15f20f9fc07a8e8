package cli

import (
	"net/url"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/core/run"
)

func (a *app) lsCommand() *cobra.Command {
	var filter api.Filter
	var limit int
	route := func([]string) string {
		return a.routeWith(url.Values{
			"status": {filter.Status},
			"family": {string(filter.Family)},
			"agent":  {filter.Agent},
			"space":  {filter.Space},
			"since":  {filter.Since.String()},
			"limit":  {strconv.Itoa(limit)},
		}, "runs")
	}
	cmd := queryCommand(a, "ls", "List runs, newest first", route, func(logs []run.Log) {
		a.printRuns(logs)
		if len(logs) > 0 && len(logs) == limit {
			a.hintf("These are the newest %d. --limit shows more.", limit)
		}
	})
	cmd.Flags().StringVar(&filter.Status, "status", "", "only runs shown with one of these `words`, as in running, failed,stopped or 'check failed'")
	// This fails only for a flag that does not exist, or has a completion already.
	_ = cmd.RegisterFlagCompletionFunc("status", cobra.FixedCompletions(run.StatusWords(), cobra.ShellCompDirectiveNoFileComp))
	cmd.Flags().IntVarP(&limit, "limit", "n", 100, "list at most `N` runs; with --json, 10000 unless you give it")
	cmd.PreRun = func(cmd *cobra.Command, _ []string) {
		if cmd.Flags().Changed("json") && !cmd.Flags().Changed("limit") {
			limit = 10_000
		}
	}
	addFilterFlags(cmd, &filter)
	return cmd
}

// printRuns prints a table of runs. The task gets the room that is left, and a narrow terminal goes without the agent and the space.
func (a *app) printRuns(logs []run.Log) {
	const wideScreen, maxTaskWidth = 110, 120
	if len(logs) == 0 {
		a.notef("No runs.")
		return
	}
	rows := [][]string{{"RUN", "OUTCOME", "AGENT", "SPACE", "AGE", "COST", "NOTES", "TASK"}}
	for _, log := range logs {
		task := log.Task
		if log.WaitingFor != "" {
			task = "(waits for " + log.WaitingFor + ") " + task
		}
		rows = append(rows, []string{run.ShortID(log.ID), log.Outcome(), log.AgentName, log.SpaceName, formatAge(log.CreatedAt), formatCost(log.Usage), formatNotes(log), run.Headline(task, max(maxTaskWidth, a.stdout.width))})
	}
	if a.stdout.width < wideScreen {
		for i := range rows {
			rows[i] = slices.Delete(rows[i], 2, 4)
		}
	}
	a.stdout.list(rows, 2)
}
