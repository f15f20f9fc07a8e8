package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/run"
)

func streamFlags(cmd *cobra.Command, stream *client.Stream, asJSON *bool) {
	cmd.Flags().Int64Var(&stream.After, "after", 0, "start after the event with this `seq`")
	cmd.Flags().BoolVarP(&stream.Follow, "follow", "f", false, "go on as more come")
	cmd.Flags().BoolVar(asJSON, "json", false, "print JSON, one event a line")
}

func (a *app) feedCommand() *cobra.Command {
	stream, asJSON := client.Stream{Away: a.away}, false
	cmd := command("feed", "Print what has happened in the workspace", func(ctx context.Context, _ []string) error {
		if _, err := client.Get[[]string](ctx, a.api, a.route("repos")); err != nil {
			return err // a server that is not there at all is not waited for
		}
		return a.api.Feed(ctx, a.workspace, stream, func(n automation.DomainEvent) {
			if asJSON {
				_ = newJSONEncoder(a.Out).Encode(n)
				return
			}
			a.out.line(plain, "%d  %s  %s  %s  %s", n.Seq, n.Time.Local().Format(time.DateTime), n.Type, listed(n.AgentName, run.ShortID(n.RunID), labelled("a subagent of", run.ShortID(n.SpawnedBy))), run.Headline(n.Text, 100))
		})
	})
	streamFlags(cmd, &stream, &asJSON)
	return cmd
}

func (a *app) incidentsCommand() *cobra.Command {
	return query(a, "incidents", "List what went wrong unattended: budgets crossed, and wakes that were refused", a.listing("incidents"),
		list(a, "No incidents.", []string{"AGE", "KIND", "WHAT"}, func(i automation.Incident) []string { return []string{age(i.Time), string(i.Kind), i.Text} }))
}
