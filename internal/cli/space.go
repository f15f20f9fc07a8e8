package cli

import (
	"cmp"
	"context"
	"net/url"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/core/run"
)

func (a *app) spaceCommand() *cobra.Command {
	list := tablePrinter(a, "No spaces.", []string{"SPACE", "MODE", "TURNS", "LAST USED", "REPOS"}, spaceRow)
	messagesRoute := func(args []string) string { return a.route("spaces", args[0], "messages") }
	return parentCommand("space", "Manage spaces: conversations with their own worktrees",
		a.spaceNewCommand(),
		queryCommand(a, "ls", "List spaces, the last used first", a.collectionRoute("spaces"), list),
		queryCommand(a, "messages SPACE", "Print the last hundred messages of a space", messagesRoute, a.printMessages),
		command("checker SPACE [AGENT]", "Have one agent review the runs of all others in a space; leave AGENT out to end that", a.setChecker),
		a.spaceRefreshCommand(),
		command("share SPACE...", "Let the workspace's members see private spaces, with all their history, and work there", a.shareSpaces),
		command("unpark SPACE", "Bring back an idle space's worktrees, and print their folder on its host", a.unparkSpace),
		a.spaceRemoveCommand(),
	)
}

func (a *app) spaceNewCommand() *cobra.Command {
	var opts spaceOptions
	cmd := command("new NAME", "Make a space with a choice of repos, or one that reviews a pull request", func(ctx context.Context, args []string) error {
		if err := opts.parse(); err != nil {
			return err
		}
		opts.request.Space = args[0]
		request, existing, err := a.resolveSpace(ctx, &opts)
		if err != nil {
			return err
		}
		if existing.ID != "" {
			return run.Invalidf("there is a space %s already: choose another name", existing.Name)
		}
		a.warnOfUncommittedChanges(ctx, &opts)
		space, err := client.Post[run.Space](ctx, a.api, "spaces", request)
		if err != nil {
			return err
		}
		a.notef("Made the space %s, in %s mode. Next: %s chat --space %s", space.Name, space.Mode, a.program, shellQuote(space.Name))
		return nil
	})
	opts.addFlags(cmd)
	return cmd
}

func (a *app) spaceRemoveCommand() *cobra.Command {
	var force, purge bool
	cmd := command("rm SPACE...", "Delete spaces and their worktrees; saved work stays, unless --purge", func(ctx context.Context, args []string) error {
		query := url.Values{"force": {strconv.FormatBool(force)}, "purge": {strconv.FormatBool(purge)}}
		for _, name := range args {
			space, err := client.Delete[run.Space](ctx, a.api, a.routeWith(query, "spaces", name))
			if err != nil {
				return err
			}
			if space.Purged {
				a.notef("Deleted the space %s and its saved work.", space.Name)
			} else {
				a.notef("Deleted the space %s. The work of its runs can still be fetched.", space.Name)
			}
		}
		return nil
	})
	cmd.Flags().BoolVar(&force, "force", false, "delete even work that could not be saved")
	cmd.Flags().BoolVar(&purge, "purge", false, "delete its saved work too, for good; this also takes a space that was deleted earlier")
	return cmd
}

func (a *app) unparkSpace(ctx context.Context, args []string) error {
	folder, err := client.Post[string](ctx, a.api, a.route("spaces", args[0], "unpark"), struct{}{})
	if err != nil {
		return err
	}
	a.resultf("%s\n", folder)
	return nil
}

func (a *app) setChecker(ctx context.Context, args []string) error {
	agent := ""
	if len(args) > 1 {
		agent = args[1]
	}
	space, err := client.Post[run.Space](ctx, a.api, a.route("spaces", args[0], "checker"), agent)
	if err != nil {
		return err
	}
	a.notef("The checker of the space %s is %s.", space.Name, cmp.Or(agent, "nobody"))
	return nil
}

func (a *app) shareSpaces(ctx context.Context, names []string) error {
	for _, name := range names {
		space, err := client.Post[run.Space](ctx, a.api, a.route("spaces", name, "share"), struct{}{})
		if err != nil {
			return err
		}
		a.notef("The space %s is shared with the workspace's members.", space.Name)
	}
	return nil
}

func (a *app) printMessages(messages []run.Message) {
	if len(messages) == 0 {
		a.notef("No messages.")
	}
	for _, message := range messages {
		a.stdout.line(bold, "%s, %s ago", message.Author, formatAge(message.Time))
		a.resultf("%s\n", message.Text)
	}
}

func spaceRow(space run.Space) []string {
	var repos []string
	for _, repo := range space.Repos {
		repos = append(repos, cmp.Or(repo.Name, repo.Location))
		if repo.IsPull() {
			repos = append(repos, repo.Ref)
		}
	}
	mode := string(space.Mode)
	if space.Private {
		mode += ", private"
	}
	if space.TakeOver != nil {
		mode += ", taken over"
	}
	return []string{space.Name, mode, strconv.FormatInt(space.Turns, 10), formatAge(space.UpdatedAt), strings.Join(repos, ", ")}
}
