package cli

import (
	"cmp"
	"fmt"
	"net/url"
	"strings"

	"github.com/spf13/cobra"

	"github.com/dispatch/dispatch/internal/core/run"
)

func (a *app) costsCommand() *cobra.Command {
	var groupBy string
	var since run.Duration
	route := func([]string) string {
		return a.routeWith(url.Values{"by": {groupBy}, "since": {durationFlag{&since}.String()}}, "costs")
	}
	cmd := queryCommand(a, "costs", "Sum what has been spent this month", route, func(costs []run.Cost) {
		header := []string{strings.ToUpper(groupBy), "COST", "CALLS", "TOKENS IN", "TOKENS OUT"}
		tablePrinter(a, "Nothing has been spent.", header, costRow)(costs)
		if len(costs) > 1 {
			var totalMicros int64
			for _, cost := range costs {
				totalMicros += cost.CostMicros
			}
			a.hintf("%s in all.", run.Dollars(totalMicros))
		}
	})
	cmd.Flags().StringVar(&groupBy, "by", "agent", "agent, space, model, pipeline or day")
	cmd.Flags().Var(durationFlag{&since}, "since", "from the day (UTC) this long ago, such as 7d")
	return cmd
}

func costRow(cost run.Cost) []string {
	return []string{
		cmp.Or(cost.Group, "(none)"), run.Dollars(cost.CostMicros),
		fmt.Sprint(cost.Calls), fmt.Sprint(cost.InputTokens), fmt.Sprint(cost.OutputTokens),
	}
}
