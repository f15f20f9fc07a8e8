package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/dispatch/dispatch/internal/api/client"
)

func (a *app) downCommand() *cobra.Command {
	return command("down", "Stop the server; running agents wait for the next one", func(ctx context.Context, _ []string) error {
		openRuns, err := a.api.Down(ctx)
		switch {
		case errors.Is(err, client.ErrNoServer) && !a.api.Home.Held():
			a.notef("No server is running.")
		case err != nil:
			return err
		case openRuns > 0:
			a.notef("Stopped the server, with %s open. `%s up` lets the work go on; after 24 hours, an agent that is left alone ends.",
				plural(openRuns, "run"), a.program)
		default:
			a.notef("Stopped the server.")
		}
		return nil
	})
}
