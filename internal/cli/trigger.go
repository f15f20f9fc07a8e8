package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/run"
)

func (a *app) triggerCommand() *cobra.Command {
	list := tablePrinter(a, "No triggers.", []string{"NAME", "ON", "ACTION"}, triggerRow)
	return parentCommand("trigger", "Start runs, call webhooks or notify people when an event happens",
		a.triggerAddCommand(),
		queryCommand(a, "ls", "List the triggers", a.collectionRoute("triggers"), list),
		command("rm NAME", "Remove a trigger", a.removeTrigger),
	)
}

func (a *app) triggerAddCommand() *cobra.Command {
	var trigger automation.Trigger
	var slackURL, ntfyURL string
	cmd := command("add NAME", "Have an event start a run or a Temporal workflow, call a webhook, or notify people", func(ctx context.Context, args []string) error {
		trigger.Name = args[0]
		switch {
		case slackURL != "":
			trigger.Webhook, trigger.Format = slackURL, automation.Slack
		case ntfyURL != "":
			trigger.Webhook, trigger.Format = ntfyURL, automation.Ntfy
		}
		address, err := a.argsOrStdin([]string{trigger.Webhook})
		if err != nil {
			return err
		}
		trigger.Webhook = strings.TrimSpace(address)
		webhookSecret, err := client.Post[string](ctx, a.api, a.route("triggers"), trigger)
		if err != nil {
			return err
		}
		switch {
		case trigger.Prompt != "":
			a.notef("The trigger %s is set. Its runs use the server's key, never your shell's: `%s credentials set` stores one.", trigger.Name, a.program)
		case trigger.Format != "":
			a.notef("The trigger %s is set. A run now waits up to an hour for an approval or an answer that it tells of.", trigger.Name)
		case webhookSecret != "":
			a.resultf("%s", webhookSecret)
			a.notef("The trigger %s is set. That secret signs its calls, and cannot be shown again.", trigger.Name)
		default:
			a.notef("The trigger %s is set.", trigger.Name)
		}
		return nil
	})
	flags := cmd.Flags()
	flags.SortFlags = false
	var events []string
	for _, event := range automation.DomainEventTypes() {
		events = append(events, string(event))
	}
	flags.StringVar((*string)(&trigger.On), "on", "", "the `events`, with commas between: any of "+commaList(events...)+
		", or PersonNeeded for all that wait for a person (the default with --slack and --ntfy)")
	flags.StringVar(&trigger.From, "from", "", "only the events of this `agent`")
	flags.StringVar(&trigger.When, "when", "", "only the runs with this `outcome`: delivered or undelivered")
	flags.StringVar(&trigger.Prompt, "prompt", "", "start a run with this `task`")
	flags.StringVar(&trigger.Agent, "agent", "", "that run's `agent` (default: its space's)")
	flags.StringVar(&trigger.Space, "space", "", "that run's `space` (default: the event's)")
	flags.StringVar(&trigger.Workflow, "workflow", "", "start a Temporal workflow of this `type`, with the event as its input")
	flags.StringVar(&trigger.TaskQueue, "task-queue", "", "that workflow's task `queue`")
	flags.StringVar(&trigger.Webhook, "webhook", "", "post the event to this `URL`, signed; - reads a URL from standard input")
	flags.StringVar(&slackURL, "slack", "", "post a message to this Slack-compatible webhook `URL`")
	flags.StringVar(&ntfyURL, "ntfy", "", "post a notification to this ntfy topic's `URL`")
	flags.BoolVar(&trigger.IncludePrivate, "include-private", false, "let --slack and --ntfy send the text of a private space's events")
	cmd.MarkFlagsMutuallyExclusive("webhook", "slack", "ntfy")
	return cmd
}

func (a *app) removeTrigger(ctx context.Context, args []string) error {
	name, err := client.Delete[string](ctx, a.api, a.route("triggers", args[0]))
	if err != nil {
		return err
	}
	a.notef("Removed %s.", name)
	return nil
}

func triggerRow(trigger automation.Trigger) []string {
	condition := commaList(string(trigger.On), labelled("from", trigger.From), trigger.When)
	action := commaList(
		labelled("run", run.Headline(trigger.Prompt, 50)),
		labelled("as", trigger.Agent),
		labelled("in", trigger.Space),
		labelled("workflow", trigger.Workflow),
		labelled("post to", trigger.Webhook),
		labelled("for", string(trigger.Format)),
	)
	if trigger.IncludePrivate {
		action = commaList(action, "with private spaces")
	}
	return []string{trigger.Name, condition, action}
}
