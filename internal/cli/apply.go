package cli

import (
	"context"
	"io"
	"net/url"
	"os"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/teamfile"
	"github.com/dispatch/dispatch/internal/platform/disk"
)

func (a *app) applyCommand() *cobra.Command {
	var file string
	var dryRun bool
	cmd := command("apply [FILE]", "Set up workspaces, agents, repos, skills and rules from a team file", func(ctx context.Context, args []string) error {
		if len(args) > 0 {
			if file != "" {
				return run.Invalidf("name one team file, with or without -f")
			}
			file = args[0]
		}
		return a.apply(ctx, file, dryRun)
	})
	cmd.Flags().StringVarP(&file, "file", "f", "", "the team `file`, or - for standard input")
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "only show what would change")
	return cmd
}

func (a *app) apply(ctx context.Context, file string, dryRun bool) error {
	wanted, err := a.loadTeamFile(file)
	if err != nil {
		return err
	}
	if err := a.ensureServer(ctx); err != nil {
		return err
	}
	route := client.Route(url.Values{"dryRun": {strconv.FormatBool(dryRun)}}, "team")
	changes, err := client.Post[[]teamfile.Change](ctx, a.api, route, wanted)
	if err != nil {
		return err
	}
	for i, change := range changes {
		firstOfWorkspace := i == 0 || change.Workspace != changes[i-1].Workspace
		if len(wanted) > 1 && firstOfWorkspace {
			a.stdout.line(bold, "%s:", change.Workspace)
		}
		a.resultf("%s", change)
	}
	switch {
	case len(changes) == 0:
		a.notef("Nothing to change.")
	case dryRun:
		a.notef("That would be %s. Nothing was changed.", plural(len(changes), "change"))
	default:
		a.notef("Made %s.", plural(len(changes), "change"))
	}
	return nil
}

// loadTeamFile reads and validates a team file, or standard input for "-". That happens here and not on the server,
// because the paths in the file are paths of the user's machine.
func (a *app) loadTeamFile(path string) (teamfile.Team, error) {
	if path == "" {
		return nil, run.Invalidf("name the team file, as in `dispatch apply team.yaml`; `dispatch export` prints one to start from")
	}
	input := a.In
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, run.Invalidf("%v", err)
		}
		defer file.Close()
		input = file
	}
	data, err := io.ReadAll(io.LimitReader(input, teamfile.MaxFileBytes+1))
	if err != nil {
		return nil, run.Invalidf("%v", err)
	}
	return teamfile.Load(disk.Local{}, path, data, a.workspace)
}
