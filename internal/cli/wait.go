package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/dispatch/dispatch/internal/core/run"
)

func (a *app) waitCommand() *cobra.Command {
	var asJSON bool
	cmd := command("wait [RUN...]", "Wait for runs and their recoveries, and exit as `run` would", func(ctx context.Context, args []string) error {
		return a.forEachRun(args, func(id string) error { return a.wait(ctx, id, asJSON, len(args) > 1) })
	})
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the last attempt's log as JSON")
	return cmd
}

// wait waits for one run, and prints how it ended. If it is one of several, its task comes first.
func (a *app) wait(ctx context.Context, id string, asJSON, several bool) error {
	named, err := a.getRun(ctx, id)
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
	if several {
		a.stderr.line(bold, "\n%s · %s", run.ShortID(last.ID), last.Task)
	}
	if last.Delivered {
		a.resultf("%s", last.Summary)
	}
	return a.report(last, !several)
}
