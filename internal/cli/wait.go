package cli

import (
	"context"

	"github.com/spf13/cobra"
)

func (a *app) waitCommand() *cobra.Command {
	var asJSON bool
	cmd := command("wait RUN", "Wait for a run and its recoveries, and exit as `run` would", func(ctx context.Context, args []string) error {
		named, err := a.getRun(ctx, args[0])
		if err != nil {
			return err
		}
		last, err := a.api.Result(ctx, named.ID, a.warnServerAway)
		if err != nil {
			return err
		}
		if asJSON {
			if err := printJSON(a, last); err != nil {
				return err
			}
			return exitStatusOf(last)
		}
		if last.Delivered {
			a.resultf("%s", last.Summary)
		}
		return a.report(last, true)
	})
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the last attempt's log as JSON")
	return cmd
}
