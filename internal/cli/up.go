package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/api/client"
)

func (a *app) upCommand() *cobra.Command {
	return command("up", "Start a server in the background, unless one is up", func(ctx context.Context, _ []string) error {
		if err := a.ensureServer(ctx); err != nil {
			return err
		}
		status, err := client.Get[api.Status](ctx, a.api, "status")
		if err != nil {
			return err
		}
		a.notef("The server is ready, with its data in %s.", status.Home)
		return nil
	})
}
