package cli

import (
	"cmp"
	"context"
	"net/url"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/core/run"
)

func (a *app) spaceRefreshCommand() *cobra.Command {
	var force, yes bool
	const short = "Make a space's worktrees anew from their sources, as for a pull request that has moved"
	cmd := command("refresh SPACE", short, func(ctx context.Context, args []string) error {
		log, hasWork := a.workThatRefreshSetsAside(ctx, args[0])
		if hasWork && a.interactive() && !yes && !force {
			a.warnf("The space %s has work: %s. A refresh starts without it; `%s sync %s` keeps it.",
				log.SpaceName, formatChanges(log.Repos...), a.program, shellQuote(log.SpaceName))
			if !a.confirm("Set that work aside?") {
				a.notef("The space is as it was.")
				return exitFailed
			}
		}
		route := a.routeWith(url.Values{"force": {strconv.FormatBool(force)}}, "spaces", args[0], "refresh")
		report, err := client.Post[string](ctx, a.api, route, struct{}{})
		if err != nil {
			return err
		}
		a.notef("%s", cmp.Or(report, "The space has no worktrees yet: its first run gets the latest."))
		if hasWork {
			a.notef("Its earlier work is set aside: `%s fetch %s` gives it to you.", a.program, run.ShortID(log.ID))
		}
		return nil
	})
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "set the space's work aside without asking")
	cmd.Flags().BoolVar(&force, "force", false, "do not ask, and drop even what could not be saved")
	return cmd
}

// workThatRefreshSetsAside returns a space's last run, with the work of its last edit, if the space still has that.
// If there is no such run, or it cannot be read, the refresh itself says what is wrong.
func (a *app) workThatRefreshSetsAside(ctx context.Context, space string) (log run.Log, hasWork bool) {
	bases, err := client.Get[[]run.Base](ctx, a.api, a.route("spaces", space, "bases"))
	if err != nil || !slices.ContainsFunc(bases, func(base run.Base) bool { return base.HasWork }) {
		return log, false
	}
	log, err = client.Get[run.Log](ctx, a.api, a.route("runs", space, "work"))
	if err != nil {
		return log, false
	}
	if len(log.Edits) > 0 {
		log.Repos = log.Edits[len(log.Edits)-1].Repos
	}
	return log, log.Closed() && slices.ContainsFunc(log.Repos, run.Work.Changed)
}
