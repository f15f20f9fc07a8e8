package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/run"
)

func (a *app) orchestrationCommand() *cobra.Command {
	list := tablePrinter(a, "No orchestrations.", []string{"ID", "STATUS", "AGE", "GOAL"}, func(o automation.Orchestration) []string {
		return []string{run.ShortID(o.ID), string(o.Status), formatAge(o.CreatedAt), run.Headline(o.Goal, 70)}
	})
	return parentCommand("orchestration", "Follow the sets of tickets that an agent proposed and you approved",
		queryCommand(a, "ls", "List the orchestrations, newest first", a.collectionRoute("orchestrations"), list),
		queryCommand(a, "show ID", "Print an orchestration and its tickets", a.recordRoute("orchestrations"), a.printOrchestration),
		command("cancel ID", "Stop an orchestration's runs, and cancel its tickets", a.cancelOrchestration),
	)
}

func (a *app) printOrchestration(orchestration automation.Orchestration) {
	a.printFields([]field{
		{"Goal", orchestration.Goal},
		{"Status", string(orchestration.Status)},
		{"Reason", orchestration.Reason},
		{"Spent", formatSpend(orchestration.SpentMicros, orchestration.BudgetCents)},
	})
	a.resultf("")
	a.printTickets(orchestration.Tickets)
}

func (a *app) cancelOrchestration(ctx context.Context, args []string) error {
	orchestration, err := client.Post[automation.Orchestration](ctx, a.api, a.route("orchestrations", args[0], "cancel"), struct{}{})
	if err != nil {
		return err
	}
	a.notef("Orchestration %s is %s.", run.ShortID(orchestration.ID), orchestration.Status)
	return nil
}
