package cli

import (
	"context"
	"net/url"
	"strings"

	"github.com/spf13/cobra"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
)

func (a *app) memoryCommand() *cobra.Command {
	ifEmpty := "No such facts. `" + a.program + " memory add` records one."
	show := tablePrinter(a, ifEmpty, []string{"ID", "BY", "AGE", "FACT"}, func(memory team.Memory) []string {
		return []string{run.ShortID(memory.ID), memory.Author, formatAge(memory.Time), memory.Text}
	})
	searchRoute := func(args []string) string {
		return a.routeWith(url.Values{"query": {strings.Join(args, " ")}}, "memory")
	}
	return parentCommand("memory", "Keep the facts that a workspace's agents should know",
		queryCommand(a, "ls", "List the facts, newest first", a.collectionRoute("memory"), show),
		queryCommand(a, "search QUERY...", "Find the facts about something", searchRoute, show),
		command("add TEXT...", "Record a fact, and print its id", a.addMemory),
		command("rm ID", "Forget a fact", a.removeMemory),
	)
}

func (a *app) addMemory(ctx context.Context, args []string) error {
	text, err := a.argsOrStdin(args)
	if err != nil {
		return err
	}
	memory, err := client.Post[team.Memory](ctx, a.api, a.route("memory"), api.Message{Text: text})
	if err != nil {
		return err
	}
	a.resultf("%s", memory.ID)
	return nil
}

func (a *app) removeMemory(ctx context.Context, args []string) error {
	memory, err := client.Delete[team.Memory](ctx, a.api, a.route("memory", args[0]))
	if err != nil {
		return err
	}
	a.notef("Forgot: %s", run.Headline(memory.Text, 100))
	return nil
}
