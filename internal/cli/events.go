package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/core/run"
)

func (a *app) eventsCommand() *cobra.Command {
	stream := client.Stream{Away: a.warnServerAway}
	var asJSON bool
	cmd := command("events [RUN]", "Print a run's events", func(ctx context.Context, args []string) error {
		log, err := a.getRun(ctx, args[0])
		if err != nil {
			return err
		}
		stream.RunID = log.ID
		show := (&renderer{text: a.stdout, other: a.stdout, verbose: true}).show
		if asJSON {
			show = jsonLines(a.Out)
		}
		if log.EventsExpired {
			a.warnf("All but the last of this run's events have expired. What the agent said is still in `%s space messages`.", a.program)
		}
		defer a.stdout.endLine()
		return a.api.Events(ctx, stream, func(event run.Event) {
			show(event)
			if event.NextRunID != "" {
				a.hintf("The chain goes on as run %s.", run.ShortID(event.NextRunID))
			}
		})
	})
	addStreamFlags(cmd, &stream, &asJSON)
	cmd.Aliases = []string{"logs"}
	return cmd
}
