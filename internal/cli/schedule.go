package cli

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"time"

	"github.com/spf13/cobra"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/run"
)

func (a *app) followUpCommand() *cobra.Command {
	var in api.FollowUp
	var agent string
	add := command("add SPACE TEXT...", "Have a message sent in a space later, and print the follow-up's id", func(ctx context.Context, args []string) (err error) {
		if in.Text, err = a.text(args[1:]); err != nil {
			return err
		}
		in.Caller = a.caller()
		in.CoAuthor = gitUser(ctx, nil)
		f, err := client.Post[automation.FollowUp](ctx, a.api, a.routeWith(url.Values{"space": {args[0]}, "agent": {agent}}, "follow-ups"), in)
		if err == nil {
			a.out.line(plain, "%s", f.ID)
		}
		return a.done(err, "%s is woken at %s.", f.AgentName, listed(f.NextAt.Local().Format(time.DateTime), labelled("then", recurs(f))))
	})
	add.Flags().StringVar(&agent, "agent", "", "the `agent` to wake (default: the space's)")
	add.Flags().StringVar(&in.In, "in", "", "after this `duration`, such as 30m or 2d")
	add.Flags().StringVar(&in.At, "at", "", "at this `time`, such as 2030-01-31T09:00:00Z")
	add.Flags().StringVar(&in.Every, "every", "", "again and again, at this `interval`")
	add.Flags().StringVar(&in.Cron, "cron", "", "again and again, by these five `fields`, in UTC")
	return parent("followup", "Wake an agent later, once or again and again", add,
		query(a, "ls", "List the follow-ups that are still to come", a.listing("follow-ups"),
			list(a, "No follow-ups.", []string{"ID", "NEXT", "REPEATS", "AGENT", "SPACE", "TEXT"}, func(f automation.FollowUp) []string {
				return []string{run.ShortID(f.ID), f.NextAt.Local().Format(time.DateTime), recurs(f), f.AgentName, f.SpaceName, run.Headline(f.Text, 50)}
			})),
		command("rm ID", "Cancel a follow-up", func(ctx context.Context, args []string) error {
			f, err := client.Delete[automation.FollowUp](ctx, a.api, a.route("follow-ups", args[0]))
			return a.done(err, "Cancelled: %s", run.Headline(f.Text, 100))
		}),
	)
}

func recurs(f automation.FollowUp) string {
	return cmp.Or(labelled("every", f.Every), labelled("by cron", f.Cron))
}

func (a *app) triggerCommand() *cobra.Command {
	var t automation.Trigger
	add := command("add NAME", "Have an event start a run or a Temporal workflow, or call a webhook", func(ctx context.Context, args []string) error {
		t.Name = args[0]
		secret, err := client.Post[string](ctx, a.api, a.route("triggers"), t)
		if t.Prompt != "" {
			return a.done(err, "The trigger %s is set. Its runs use the server's key, never your shell's: `%s credentials set` stores one.", t.Name, a.name)
		}
		if err != nil || secret == "" {
			return a.done(err, "The trigger %s is set.", t.Name)
		}
		a.out.line(plain, "%s", secret)
		return a.done(nil, "The trigger %s is set. That secret signs its calls, and cannot be shown again.", t.Name)
	})
	add.Example = `  dispatch trigger add triage --on AgentRunCompleted --when undelivered --agent Lead --prompt "Find out why this failed"
  dispatch trigger add pager --on BudgetThresholdCrossed --webhook https://example.com/hook`
	f := add.Flags()
	f.SortFlags = false
	f.StringVar((*string)(&t.On), "on", "", fmt.Sprint("the `event`: one of ", automation.DomainEventTypes()))
	f.StringVar(&t.From, "from", "", "only the events of this `agent`")
	f.StringVar(&t.When, "when", "", "only the runs that are delivered, or undelivered")
	f.StringVar(&t.Prompt, "prompt", "", "start a run with this `task`")
	f.StringVar(&t.Agent, "agent", "", "that run's `agent` (default: its space's)")
	f.StringVar(&t.Space, "space", "", "that run's `space` (default: the event's)")
	f.StringVar(&t.Workflow, "workflow", "", "start a Temporal workflow of this `type`, with the event as its input")
	f.StringVar(&t.TaskQueue, "task-queue", "", "that workflow's task `queue`")
	f.StringVar(&t.Webhook, "webhook", "", "post the event to this `URL`, signed")
	return parent("trigger", "React to what happens in the workspace", add,
		query(a, "ls", "List the triggers", a.listing("triggers"), list(a, "No triggers.", []string{"NAME", "ON", "ACTION"}, func(t automation.Trigger) []string {
			return []string{
				t.Name, listed(string(t.On), labelled("from", t.From), t.When),
				listed(labelled("run", run.Headline(t.Prompt, 50)), labelled("as", t.Agent), labelled("in", t.Space), labelled("workflow", t.Workflow), labelled("post to", t.Webhook)),
			}
		})),
		command("rm NAME", "Remove a trigger", func(ctx context.Context, args []string) error {
			name, err := client.Delete[string](ctx, a.api, a.route("triggers", args[0]))
			return a.done(err, "Removed %s.", name)
		}),
	)
}
