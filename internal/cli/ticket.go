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
	"github.com/dispatch/dispatch/internal/worktree/userrepo"
)

func (a *app) ticketCommand() *cobra.Command {
	return parentCommand("ticket", "Give agents work that they take up by themselves",
		a.ticketNewCommand(),
		queryCommand(a, "ls", "List the tickets, newest first", a.collectionRoute("tickets"), a.printTickets),
		queryCommand(a, "show TICKET", "Print a ticket", a.recordRoute("tickets"), a.printTicket),
		command("assign TICKET AGENT", "Give a ticket to an agent", func(ctx context.Context, args []string) error {
			return a.changeTicket(ctx, args[0], automation.TicketChange{Assignee: args[1]})
		}),
		a.ticketEditCommand(),
		command("cancel TICKET", "Cancel a ticket, and stop its run", func(ctx context.Context, args []string) error {
			return a.changeTicket(ctx, args[0], automation.TicketChange{Status: automation.TicketCancelled})
		}),
	)
}

func addTicketFlags(cmd *cobra.Command, change *automation.TicketChange) {
	cmd.Flags().StringVar(&change.Body, "body", "", "the details as `text`, or - for standard input")
	cmd.Flags().StringVar(&change.Assignee, "assign", "", "the `agent` that works on it, as soon as its dependencies have delivered")
	cmd.Flags().StringVar(&change.Parent, "parent", "", "the `ticket` whose agent is woken when this one ends")
	cmd.Flags().StringSliceVar(&change.DependsOn, "after", nil, "the `tickets` whose work it starts from")
}

func (a *app) ticketNewCommand() *cobra.Command {
	var change api.TicketChange
	var opts spaceOptions
	cmd := command("new TITLE...", "Make a ticket, and print its id", func(ctx context.Context, args []string) error {
		if err := opts.parse(); err != nil {
			return err
		}
		request, _, err := a.resolveSpace(ctx, &opts)
		if err != nil {
			return err
		}
		a.warnOfUncommittedChanges(ctx, &opts)
		change.Place = request
		change.Title = strings.Join(args, " ")
		change.Assignee = cmp.Or(change.Assignee, request.Agent)
		ticket, err := a.postTicket(ctx, "tickets", change, opts.checkouts)
		if err != nil {
			return err
		}
		a.resultf("%s", ticket.ID)
		return nil
	})
	addTicketFlags(cmd, &change.TicketChange)
	opts.addFlags(cmd)
	for _, name := range []string{"agent", "mode", "pr"} {
		_ = cmd.Flags().MarkHidden(name)
	}
	return cmd
}

func (a *app) ticketEditCommand() *cobra.Command {
	var change automation.TicketChange
	cmd := command("edit TICKET", "Change a ticket", func(ctx context.Context, args []string) error {
		return a.changeTicket(ctx, args[0], change)
	})
	addTicketFlags(cmd, &change)
	cmd.Flags().StringVar(&change.Title, "title", "", "its new `title`")
	cmd.Flags().StringVar((*string)(&change.Status), "status", "", "its new `status`: done, failed or cancelled; or open, to have it worked on again")
	return cmd
}

func (a *app) changeTicket(ctx context.Context, ticketID string, change automation.TicketChange) error {
	_, err := a.postTicket(ctx, a.route("tickets", ticketID), api.TicketChange{TicketChange: change}, nil)
	return err
}

// postTicket creates or changes a ticket, and says how it now stands. The git user of the first checkout is credited
// in the commits of the ticket's runs.
func (a *app) postTicket(ctx context.Context, route string, change api.TicketChange, checkouts []userrepo.Checkout) (automation.Ticket, error) {
	body, err := a.argsOrStdin([]string{change.Body})
	if err != nil {
		return automation.Ticket{}, err
	}
	change.Body = body
	change.Caller = a.caller()
	change.CoAuthor = gitUser(ctx, checkouts)
	ticket, err := client.Post[automation.Ticket](ctx, a.api, route, change)
	if err != nil {
		return automation.Ticket{}, err
	}
	state := commaList(string(ticket.Status), labelled("with", ticket.Assignee), formatTicketProgress(ticket))
	a.notef("Ticket %s is %s.", run.ShortID(ticket.ID), state)
	return ticket, nil
}

// formatTicketProgress says which run works on a ticket, or what the ticket waits for. It is "" once the ticket has ended.
func formatTicketProgress(ticket automation.Ticket) string {
	switch {
	case ticket.Ended():
		return ""
	case ticket.Status == automation.TicketInProgress:
		return "in run " + run.ShortID(ticket.RunID)
	case ticket.Assignee == "":
		return "and starts once it has an assignee"
	}
	return labelled("and starts after", shortIDs(ticket.DependsOn))
}

func formatTicketStatus(ticket automation.Ticket) string {
	if ticket.Status == automation.TicketDone && !ticket.Delivered {
		return "done, not delivered"
	}
	return string(ticket.Status)
}

func shortIDs(ids []string) string {
	short := make([]string, len(ids))
	for i, id := range ids {
		short[i] = run.ShortID(id)
	}
	return strings.Join(short, ", ")
}

func (a *app) printTicket(ticket automation.Ticket) {
	a.printFields([]field{
		{"Ticket", ticket.ID},
		{"Title", ticket.Title},
		{"Status", formatTicketStatus(ticket)},
		{"Outcome", ticket.Summary},
		{"Assignee", ticket.Assignee},
		{"Parent", run.ShortID(ticket.ParentID)},
		{"After", shortIDs(ticket.DependsOn)},
		{"Run", run.ShortID(ticket.RunID)},
		{"Work", labelled(a.program+" diff", run.ShortID(ticket.WorkOf))},
		{"Made by", ticket.CreatedBy + ", " + formatAge(ticket.CreatedAt) + " ago"},
		{"Body", ticket.Body},
	})
}

func (a *app) printTickets(tickets []automation.Ticket) {
	header := []string{"TICKET", "STATUS", "ASSIGNEE", "RUN", "PARENT", "AFTER", "TITLE"}
	tablePrinter(a, "No tickets.", header, ticketRow)(tickets)
}

func ticketRow(ticket automation.Ticket) []string {
	return []string{
		run.ShortID(ticket.ID), formatTicketStatus(ticket), ticket.Assignee, run.ShortID(ticket.RunID),
		run.ShortID(ticket.ParentID), shortIDs(ticket.DependsOn), run.Headline(ticket.Title, 60),
	}
}
