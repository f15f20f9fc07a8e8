package cli

import (
	"context"

	"github.com/spf13/cobra"
)

func (a *app) restoreCommand() *cobra.Command {
	return command("restore FILE", "Fill an empty data folder from a backup", func(ctx context.Context, args []string) error {
		if err := a.runDataFolderJob(ctx, "restore", args[0]); err != nil {
			return err
		}
		a.notef("Restored %s. `%s up` starts the server, and open runs and goals then go on.", a.api.Home, a.program)
		return nil
	})
}
