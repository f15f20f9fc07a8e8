package cli

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"strings"

	"github.com/spf13/cobra"

	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
)

func (a *app) costsCommand() *cobra.Command {
	var groupBy string
	var since run.Duration
	route := func([]string) string {
		return a.routeWith(url.Values{"by": {groupBy}, "since": {durationFlag{&since}.String()}}, "costs")
	}
	var cmd *cobra.Command
	cmd = queryCommand(a, "costs", "Sum what has been spent this month", route, func(costs []run.Cost) {
		header := []string{strings.ToUpper(groupBy), "COST", "CALLS", "TOKENS IN", "TOKENS OUT"}
		tablePrinter(a, "Nothing has been spent.", header, costRow)(costs)
		if len(costs) > 1 {
			var totalMicros int64
			for _, cost := range costs {
				totalMicros += cost.CostMicros
			}
			a.hintf("%s in all.", run.Dollars(totalMicros))
		}
		a.printCeiling(cmd.Context())
	})
	cmd.Flags().StringVar(&groupBy, "by", "agent", "the `group` to sum by: agent, space, model, pipeline or day")
	cmd.Flags().Var(durationFlag{&since}, "since", "sum over this `duration`, such as 7d, from the start of that day in UTC")
	return cmd
}

// printCeiling says how near the workspace is to its monthly ceiling, if it has one.
func (a *app) printCeiling(ctx context.Context) {
	standing, err := client.Get[team.Standing](ctx, a.api, a.route("budget"))
	switch {
	case err != nil:
		a.warnf("The workspace's ceiling could not be read: %v", err)
	case standing.Budget.MonthlyCents > 0:
		a.hintf("The workspace has spent %s this month.", standing)
	}
}

func costRow(cost run.Cost) []string {
	return []string{
		cmp.Or(cost.Group, "(none)"), run.Dollars(cost.CostMicros),
		fmt.Sprint(cost.Calls), fmt.Sprint(cost.InputTokens), fmt.Sprint(cost.OutputTokens),
	}
}
