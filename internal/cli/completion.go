package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/core/catalog"
	"github.com/dispatch/dispatch/internal/core/run"
)

// completionTimeout keeps the Tab key quick when the server is slow or away.
const completionTimeout = time.Second

// named is the part of an agent or a space that completion needs.
type named struct {
	Name string `json:"name"`
}

// addFlagCompletions has the shell complete the flags of a command that name a space, an agent or a model.
func (a *app) addFlagCompletions(cmd *cobra.Command) {
	sources := map[string]func(context.Context) []string{"space": a.completeSpaces, "agent": a.completeAgents, "model": a.completeModels}
	for flag, list := range sources {
		if cmd.Flags().Lookup(flag) == nil {
			continue
		}
		// This fails only for a flag that does not exist, or has a completion already.
		_ = cmd.RegisterFlagCompletionFunc(flag, func(cmd *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
			return list(cmd.Context()), cobra.ShellCompDirectiveNoFileComp
		})
	}
}

// quickly gets a route for a completion. If that fails there is nothing to offer, so it returns the zero value.
func quickly[T any](ctx context.Context, a *app, route string) T {
	ctx, cancel := context.WithTimeout(ctx, completionTimeout)
	defer cancel()
	value, _ := client.Get[T](ctx, a.api, route)
	return value
}

func (a *app) completeNames(ctx context.Context, collection string) (names []string) {
	for _, item := range quickly[[]named](ctx, a, a.route(collection)) {
		names = append(names, sanitize(item.Name))
	}
	return names
}

func (a *app) completeSpaces(ctx context.Context) []string { return a.completeNames(ctx, "spaces") }
func (a *app) completeAgents(ctx context.Context) []string { return a.completeNames(ctx, "agents") }

func (a *app) completeRuns(ctx context.Context) (ids []string) {
	for _, log := range quickly[[]run.Log](ctx, a, a.route("runs")) {
		ids = append(ids, run.ShortID(log.ID)+"\t"+sanitize(log.Outcome()+": "+run.Headline(log.Task, 50)))
	}
	return ids
}

func (a *app) completeModels(ctx context.Context) (names []string) {
	ctx, cancel := context.WithTimeout(ctx, completionTimeout)
	defer cancel()
	listed, _ := client.Post[catalog.Listing](ctx, a.api, a.route("models"), api.ModelQuery{Caller: a.caller()})
	for _, entry := range listed.Models {
		names = append(names, sanitize(string(entry.Model)))
	}
	return names
}
