package cli

import (
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/teamfile"
)

func (a *app) exportCommand() *cobra.Command {
	return command("export", "Print the workspaces as a team file", func(ctx context.Context, _ []string) error {
		workspaces, err := client.Get[teamfile.Team](ctx, a.api, "team")
		if err != nil {
			return err
		}
		if a.workspace != "" {
			workspaces = slices.DeleteFunc(workspaces, func(w teamfile.Workspace) bool { return !strings.EqualFold(w.Name, a.workspace) })
		}
		if len(workspaces) == 0 {
			return run.Invalidf("there is no workspace %q: leave --workspace out to export all", a.workspace)
		}
		text, err := teamfile.Export(workspaces)
		if err != nil {
			return err
		}
		if isTerminal(a.Out) {
			a.stdout.write(plain, string(text))
			return nil
		}
		_, err = a.Out.Write(text)
		return err
	})
}
