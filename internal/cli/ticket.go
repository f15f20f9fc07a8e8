package cli

import (
	"cmp"
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/run"
)

func ticketFlags(cmd *cobra.Command, change *automation.TicketChange) {
	cmd.Flags().StringVar(&change.Body, "body", "", "the details, or - for standard input")
	cmd.Flags().StringVar(&change.Assignee, "assign", "", "the `agent` that works on it, as soon as its dependencies have delivered")
	cmd.Flags().StringVar(&change.Parent, "parent", "", "the `ticket` whose agent is woken when this one ends")
	cmd.Flags().StringSliceVar(&change.DependsOn, "after", nil, "the `tickets` whose work it starts from")
}

func (a *app) ticketCommand() *cobra.Command {
	var in api.TicketChange
	var p placing
	post := func(ctx context.Context, route string) (t automation.Ticket, err error) {
		if in.Body, err = a.text([]string{in.Body}); err != nil {
			return t, err
		}
		in.Caller = a.caller()
		in.CoAuthor = gitUser(ctx, p.checkouts)
		t, err = client.Post[automation.Ticket](ctx, a.api, route, in)
		return t, a.done(err, "Ticket %s is %s.", run.ShortID(t.ID), listed(string(t.Status), labelled("with", t.Assignee), awaited(t)))
	}
	create := command("new TITLE...", "Make a ticket, and print its id", func(ctx context.Context, args []string) (err error) {
		if err := p.parse(); err != nil {
			return err
		}
		if in.Place, _, err = a.place(ctx, &p); err != nil {
			return err
		}
		in.Title, in.Assignee = strings.Join(args, " "), cmp.Or(in.Assignee, in.Place.Agent)
		t, err := post(ctx, "tickets")
		if err == nil {
			a.out.line(plain, "%s", t.ID)
		}
		return err
	})
	ticketFlags(create, &in.TicketChange)
	p.flags(create)
	for _, name := range []string{"agent", "mode", "pr"} {
		_ = create.Flags().MarkHidden(name)
	}
	change := func(use, short string, set func(args []string)) *cobra.Command {
		return command(use, short, func(ctx context.Context, args []string) error {
			set(args)
			_, err := post(ctx, a.route("tickets", args[0]))
			return err
		})
	}
	edit := change("edit TICKET", "Change a ticket", func([]string) {})
	ticketFlags(edit, &in.TicketChange)
	edit.Flags().StringVar(&in.Title, "title", "", "its new title")
	edit.Flags().StringVar((*string)(&in.Status), "status", "", "done, failed or cancelled; or open, to have it worked on again")
	return parent("ticket", "Give agents work that they take up by themselves", create,
		query(a, "ls", "List the tickets, newest first", a.listing("tickets"), a.showTickets),
		query(a, "show TICKET", "Print a ticket", a.byID("tickets"), func(t automation.Ticket) {
			a.fields(
				[]string{"Ticket", t.ID}, []string{"Title", t.Title}, []string{"Status", ticketStatus(t)}, []string{"Outcome", t.Summary}, []string{"Assignee", t.Assignee},
				[]string{"Parent", run.ShortID(t.ParentID)}, []string{"After", shortIDs(t.DependsOn)}, []string{"Run", run.ShortID(t.RunID)},
				[]string{"Work", labelled(a.name+" diff", run.ShortID(t.WorkOf))},
				[]string{"Made by", t.CreatedBy + ", " + age(t.CreatedAt) + " ago"}, []string{"Body", t.Body},
			)
		}),
		change("assign TICKET AGENT", "Give a ticket to an agent", func(args []string) { in.Assignee = args[1] }),
		edit,
		change("cancel TICKET", "Cancel a ticket, and stop its run", func([]string) { in.Status = automation.TicketCancelled }),
	)
}

// awaited says what a ticket that has not ended waits for.
func awaited(t automation.Ticket) string {
	switch {
	case t.Ended():
		return ""
	case t.Status == automation.TicketInProgress:
		return "in run " + run.ShortID(t.RunID)
	case t.Assignee == "":
		return "and starts once it has an assignee"
	}
	return labelled("and starts after", shortIDs(t.DependsOn))
}

func shortIDs(ids []string) string {
	short := make([]string, len(ids))
	for i, id := range ids {
		short[i] = run.ShortID(id)
	}
	return strings.Join(short, ", ")
}

func ticketStatus(t automation.Ticket) string {
	if t.Status == automation.TicketDone && !t.Delivered {
		return "done, not delivered"
	}
	return string(t.Status)
}

func (a *app) showTickets(tickets []automation.Ticket) {
	list(a, "No tickets.", []string{"TICKET", "STATUS", "ASSIGNEE", "RUN", "PARENT", "AFTER", "TITLE"}, func(t automation.Ticket) []string {
		return []string{run.ShortID(t.ID), ticketStatus(t), t.Assignee, run.ShortID(t.RunID), run.ShortID(t.ParentID), shortIDs(t.DependsOn), run.Headline(t.Title, 60)}
	})(tickets)
}

func (a *app) orchestrationCommand() *cobra.Command {
	return parent("orchestration", "Follow the proposals that were approved",
		query(a, "ls", "List the orchestrations, newest first", a.listing("orchestrations"),
			list(a, "No orchestrations.", []string{"ID", "STATUS", "AGE", "GOAL"}, func(o automation.Orchestration) []string {
				return []string{run.ShortID(o.ID), string(o.Status), age(o.CreatedAt), run.Headline(o.Goal, 70)}
			})),
		query(a, "show ID", "Print an orchestration and its tickets", a.byID("orchestrations"), func(o automation.Orchestration) {
			a.fields([]string{"Goal", o.Goal}, []string{"Status", string(o.Status)}, []string{"Reason", o.Reason}, []string{"Spent", spentOf(o.SpentMicros, o.BudgetCents)})
			a.out.line(plain, "")
			a.showTickets(o.Tickets)
		}),
		command("cancel ID", "Stop an orchestration's runs, and cancel its tickets", func(ctx context.Context, args []string) error {
			o, err := client.Post[automation.Orchestration](ctx, a.api, a.route("orchestrations", args[0], "cancel"), struct{}{})
			return a.done(err, "Orchestration %s is %s.", run.ShortID(o.ID), o.Status)
		}),
	)
}

func (a *app) approveProposal(ctx context.Context, l run.Log) error {
	caller := a.caller()
	caller.CoAuthor = gitUser(ctx, nil)
	o, err := client.Post[automation.Orchestration](ctx, a.api, client.Route(nil, "runs", l.ID, "approve-proposal"), caller)
	if err == nil {
		a.out.line(plain, "%s", o.ID)
	}
	return a.done(err, "Approved, with %s and %s. `%s orchestration show %s` follows it.",
		plural(len(l.Proposal.Tickets), "ticket"), run.Dollars(o.BudgetCents*run.MicrosPerCent), a.name, run.ShortID(o.ID))
}
