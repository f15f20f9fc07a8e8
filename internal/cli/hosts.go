package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/core/run"
)

func (a *app) hostsCommand() *cobra.Command {
	cmd := query(a, "hosts", "List the servers that share this one's database", a.listing("hosts"),
		list(a, "No hosts.", []string{"HOST", "STATE", "RUNS", "LAST SEEN"}, func(h run.Host) []string {
			return []string{h.Name, h.State(time.Now()), fmt.Sprint(h.Runs, " of ", h.Capacity), age(h.SeenAt) + " ago"}
		}))
	drain := func(use, short string, draining bool) *cobra.Command {
		return command(use, short, func(ctx context.Context, args []string) error {
			h, err := client.Post[run.Host](ctx, a.api, a.route("hosts", args[0], "draining"), draining)
			return a.done(err, "The host %s is %s, with %s.", h.Name, h.State(time.Now()), plural(h.Runs, "run"))
		})
	}
	cmd.AddCommand(
		drain("drain HOST", "Let a host finish its runs, and have its spaces move on at their next", true),
		drain("undrain HOST", "Let a host take spaces again", false),
	)
	return cmd
}

func (a *app) dfCommand() *cobra.Command {
	return query(a, "df", "Show what uses the server's disk", a.listing("disk"), func(d api.Disk) {
		const largest = 5
		var total int64
		var rows [][]string
		row := func(name string, bytes int64) {
			rows = append(rows, []string{name, fmt.Sprintf("%9s", humanize.IBytes(uint64(bytes)))})
		}
		for i, part := range d.Parts {
			total += part.Bytes
			if row(part.Name, part.Bytes); i == 0 {
				for _, space := range d.Spaces[:min(len(d.Spaces), largest)] {
					row("  "+space.Name, space.Bytes)
				}
			}
		}
		row("in all", total)
		a.out.table(rows)
		a.err.line(dim, "`%s space rm SPACE` frees a space; its saved work stays.", a.name)
	})
}
