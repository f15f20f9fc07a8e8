package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/core/run"
)

func (a *app) hostsCommand() *cobra.Command {
	show := tablePrinter(a, "No hosts.", []string{"HOST", "STATE", "RUNS", "LAST SEEN"}, func(host run.Host) []string {
		return []string{host.Name, host.State(time.Now()), fmt.Sprint(host.Runs, " of ", host.Capacity), formatAge(host.SeenAt) + " ago"}
	})
	cmd := queryCommand(a, "hosts", "List the servers that share this one's database", a.collectionRoute("hosts"), show)
	cmd.AddCommand(
		a.hostsDrainCommand("drain HOST", "Let a host finish its runs, and have its spaces move on at their next", true),
		a.hostsDrainCommand("undrain HOST", "Let a host take spaces again", false),
	)
	return cmd
}

func (a *app) hostsDrainCommand(use, short string, draining bool) *cobra.Command {
	return command(use, short, func(ctx context.Context, args []string) error {
		host, err := client.Post[run.Host](ctx, a.api, a.route("hosts", args[0], "draining"), draining)
		if err != nil {
			return err
		}
		a.notef("The host %s is %s, with %s.", host.Name, host.State(time.Now()), plural(host.Runs, "run"))
		return nil
	})
}
