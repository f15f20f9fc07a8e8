package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/dispatch/dispatch/internal/api/client"
)

func (a *app) envCommand() *cobra.Command {
	return command("env", "Print the exports that point the temporal CLI at the server", func(ctx context.Context, _ []string) error {
		variables, err := client.Get[[]string](ctx, a.api, "env")
		if err != nil {
			return err
		}
		for _, variable := range variables {
			name, value, _ := strings.Cut(variable, "=")
			a.resultf("export %s=%s", name, shellQuote(value))
		}
		return nil
	})
}
