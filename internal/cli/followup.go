package cli

import (
	"context"
	"net/url"

	"github.com/spf13/cobra"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/run"
)

func (a *app) followUpCommand() *cobra.Command {
	list := tablePrinter(a, "No follow-ups.", []string{"ID", "NEXT", "REPEATS", "AGENT", "SPACE", "TEXT"}, func(f automation.FollowUp) []string {
		return []string{run.ShortID(f.ID), formatTime(f.NextAt), formatRecurrence(f), f.AgentName, formatPlace(f), run.Headline(f.Text, 50)}
	})
	return parentCommand("followup", "Wake an agent later, once or on a schedule",
		a.followUpAddCommand(),
		queryCommand(a, "ls", "List the follow-ups that are still to come", a.collectionRoute("follow-ups"), list),
		command("rm ID", "Cancel a follow-up", a.removeFollowUp),
	)
}

func (a *app) followUpAddCommand() *cobra.Command {
	var request api.FollowUp
	var agent string
	cmd := command("add SPACE TEXT...", "Have a message sent in a space later, and print the follow-up's id", func(ctx context.Context, args []string) error {
		text, err := a.argsOrStdin(args[1:])
		if err != nil {
			return err
		}
		request.Text = text
		request.Caller = a.caller()
		request.CoAuthor = gitUser(ctx, nil)
		route := a.routeWith(url.Values{"space": {args[0]}, "agent": {agent}}, "follow-ups")
		followUp, err := client.Post[automation.FollowUp](ctx, a.api, route, request)
		if err != nil {
			return err
		}
		a.resultf("%s", followUp.ID)
		when := commaList(formatTime(followUp.NextAt), labelled("then", formatRecurrence(followUp)))
		a.notef("%s is woken at %s.", followUp.AgentName, when)
		return nil
	})
	flags := cmd.Flags()
	flags.StringVar(&agent, "agent", "", "the `agent` to wake (default: the space's)")
	flags.StringVar(&request.In, "in", "", "after this `duration`, such as 30m or 2d")
	flags.StringVar(&request.At, "at", "", "at this `time`, such as 2030-01-31T09:00:00Z")
	flags.StringVar(&request.Every, "every", "", "repeatedly, at this `interval`")
	flags.StringVar(&request.Cron, "cron", "", "repeatedly, on this cron `schedule` of five fields")
	flags.StringVar(&request.TimeZone, "time-zone", "", "the IANA `zone` of --cron, of an --at with no offset, and of an --every in days (default UTC)")
	flags.BoolVar(&request.NewSpace, "new-space", false, "start each run in a new space, from the repos as they are then")
	return cmd
}

func (a *app) removeFollowUp(ctx context.Context, args []string) error {
	followUp, err := client.Delete[automation.FollowUp](ctx, a.api, a.route("follow-ups", args[0]))
	if err != nil {
		return err
	}
	a.notef("Cancelled: %s", run.Headline(followUp.Text, 100))
	return nil
}

// formatRecurrence says how a follow-up repeats, or returns "" if it fires only once.
func formatRecurrence(followUp automation.FollowUp) string {
	recurrence := commaList(labelled("every", followUp.Every), labelled("by cron", followUp.Cron))
	if recurrence == "" || followUp.TimeZone == "" {
		return recurrence
	}
	return recurrence + " in " + followUp.TimeZone
}

// formatPlace says where a follow-up's runs start.
func formatPlace(followUp automation.FollowUp) string {
	if followUp.NewSpace {
		return "new, like " + followUp.SpaceName
	}
	return followUp.SpaceName
}
