package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/core/run"
)

func (a *app) handBackCommand() *cobra.Command {
	return command("handback RUN|SPACE [NOTE...]", "End a take-over, and tell the agent what changed", func(ctx context.Context, args []string) error {
		space, err := a.findSpaceByNameOrRun(ctx, args[0])
		if err != nil {
			return err
		}
		note, err := a.argsOrStdin(args[1:])
		if err != nil {
			return err
		}
		return a.handBack(ctx, space, note)
	})
}

func (a *app) handBack(ctx context.Context, space run.Space, note string) error {
	toldToAgent, err := client.Post[string](ctx, a.api, a.route("spaces", space.ID, "hand-back"), api.Message{Text: note})
	if err != nil {
		return err
	}
	if toldToAgent == "" {
		a.notef("Handed back. Nothing had changed.")
	} else {
		a.notef("Handed back. The agent is told:\n %s", toldToAgent)
	}
	return nil
}
