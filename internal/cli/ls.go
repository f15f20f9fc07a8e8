package cli

import (
	"net/url"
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
			"status": {string(filter.Status)},
			"family": {string(filter.Family)},
			"agent":  {filter.Agent},
			"space":  {filter.Space},
			"since":  {filter.Since.String()},
			"limit":  {strconv.Itoa(limit)},
		}, "runs")
	}
	cmd := queryCommand(a, "ls", "List runs, newest first", route, func(logs []run.Log) {
		tablePrinter(a, "No runs.", []string{"RUN", "OUTCOME", "AGENT", "SPACE", "AGE", "COST", "TASK"}, a.runRow)(logs)
		if len(logs) > 0 && len(logs) == limit {
			a.hintf("These are the newest %d. --limit shows more.", limit)
		}
	})
	cmd.Flags().StringVar((*string)(&filter.Status), "status", "", "only pending, running, completed or error")
	cmd.Flags().IntVarP(&limit, "limit", "n", 100, "how many at most (default with --json: 10000)")
	cmd.PreRun = func(cmd *cobra.Command, _ []string) {
		if cmd.Flags().Changed("json") && !cmd.Flags().Changed("limit") {
			limit = 10_000
		}
	}
	addFilterFlags(cmd, &filter)
	return cmd
}

func (a *app) runRow(log run.Log) []string {
	const otherColumnsWidth, minTaskWidth = 62, 30
	task := log.Task
	if log.WaitingFor != "" {
		task = "(waits for " + log.WaitingFor + ") " + task
	}
	task = run.Headline(task, max(minTaskWidth, a.stdout.width-otherColumnsWidth))
	return []string{run.ShortID(log.ID), log.Outcome(), log.AgentName, log.SpaceName, formatAge(log.CreatedAt), formatCost(log.Usage), task}
}
