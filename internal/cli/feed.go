package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/run"
)

func (a *app) feedCommand() *cobra.Command {
	stream := client.Stream{Away: a.warnServerAway}
	var asJSON bool
	cmd := command("feed", "Print what has happened in the workspace", func(ctx context.Context, _ []string) error {
		// The stream waits for a server that is away. This request makes the command fail if there is no server to begin with.
		if _, err := client.Get[[]string](ctx, a.api, a.route("repos")); err != nil {
			return err
		}
		return a.api.Feed(ctx, a.workspace, stream, func(event automation.DomainEvent) {
			if asJSON {
				_ = newJSONEncoder(a.Out).Encode(event)
				return
			}
			subject := commaList(event.AgentName, run.ShortID(event.RunID), labelled("a subagent of", run.ShortID(event.SpawnedBy)))
			a.resultf("%d  %s  %s  %s  %s", event.Seq, formatTime(event.Time), event.Type, subject, run.Headline(event.Text, 100))
		})
	})
	addStreamFlags(cmd, &stream, &asJSON)
	return cmd
}
