package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/dispatch/dispatch/internal/platform/version"
)

func (a *app) versionCommand() *cobra.Command {
	return command("version", "Print this program's version; status prints the server's", func(context.Context, []string) error {
		a.resultf("dispatch %s", version.String())
		return nil
	})
}
