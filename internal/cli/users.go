package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/core/team"
)

func (a *app) usersCommand() *cobra.Command {
	list := tablePrinter(a, "There are no members.", []string{"NAME", "FULL NAME", "EMAIL", "WORKSPACES"}, func(member api.Member) []string {
		return []string{member.Name, member.FullName, member.Email, strings.Join(member.Workspaces, ", ")}
	})
	return parentCommand("users", "Give other people tokens and workspaces of their own",
		a.usersAddCommand(),
		queryCommand(a, "ls", "List the members", a.collectionRoute("members"), list),
		command("rm NAME", "Remove a member; their token stops working", a.removeUser),
	)
}

func (a *app) usersAddCommand() *cobra.Command {
	var member api.Member
	cmd := command("add NAME", "Add a member and print their token, or change one", func(ctx context.Context, args []string) error {
		member.Name = args[0]
		if err := a.ensureServer(ctx); err != nil {
			return err
		}
		token, err := client.Post[string](ctx, a.api, "members", member)
		if err != nil {
			return err
		}
		if token == "" {
			a.notef("Changed %s. Their token stays the same.", member.Name)
			return nil
		}
		a.resultf("%s", token)
		a.notef("This is %s's DISPATCH_TOKEN. It cannot be shown again.", member.Name)
		return nil
	})
	cmd.Flags().StringVar(&member.FullName, "full-name", "", "the `name` under which commits credit them")
	cmd.Flags().StringVar(&member.Email, "email", "", "the `address` under which commits credit them")
	cmd.Flags().StringSliceVar(&member.Workspaces, "workspaces", nil, "their workspaces' `names`, the default one first (default: default)")
	cmd.Flags().BoolVar(&member.NewToken, "new-token", false, "replace their token")
	return cmd
}

func (a *app) removeUser(ctx context.Context, args []string) error {
	if _, err := client.Delete[team.Member](ctx, a.api, a.route("members", args[0])); err != nil {
		return err
	}
	a.notef("Removed %s. Runs of theirs that are under way go on until they are stopped.", args[0])
	return nil
}
