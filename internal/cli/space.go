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
	var force, purge bool
	remove := command("rm SPACE...", "Delete spaces and their worktrees; saved work stays, unless --purge", func(ctx context.Context, args []string) error {
		for _, name := range args {
			route := client.Route(url.Values{"workspace": {a.workspace}, "force": {strconv.FormatBool(force)}, "purge": {strconv.FormatBool(purge)}}, "spaces", name)
			space, err := client.Delete[run.Space](ctx, a.api, route)
			if err != nil {
				return err
			}
			if space.Purged {
				a.err.line(plain, "Deleted the space %s and its saved work.", space.Name)
			} else {
				a.err.line(plain, "Deleted the space %s. The work of its runs can still be fetched.", space.Name)
			}
		}
		return nil
	})
	remove.Flags().BoolVar(&force, "force", false, "delete even work that could not be saved")
	remove.Flags().BoolVar(&purge, "purge", false, "delete its saved work too, for good; this also takes a space that was deleted earlier")
	return parent("space", "Manage spaces: conversations with their own worktrees", a.newSpaceCommand(),
		query(a, "ls", "List spaces, the last used first", a.listing("spaces"),
			list(a, "No spaces.", []string{"SPACE", "MODE", "TURNS", "LAST USED", "REPOS"}, spaceRow)),
		query(a, "messages SPACE", "Print the last hundred messages of a space", func(args []string) string { return a.route("spaces", args[0], "messages") },
			func(messages []run.Message) {
				if len(messages) == 0 {
					a.err.line(plain, "No messages.")
				}
				for _, m := range messages {
					a.out.line(bold, "%s, %s ago", m.Author, age(m.Time))
					a.out.line(plain, "%s\n", m.Text)
				}
			}),
		command("checker SPACE [AGENT]", "Name the agent that reviews every other agent's run in a space, or with no name, none", func(ctx context.Context, args []string) error {
			name := strings.Join(args[1:], "")
			space, err := client.Post[run.Space](ctx, a.api, a.route("spaces", args[0], "checker"), name)
			return a.done(err, "The checker of the space %s is %s.", space.Name, cmp.Or(name, "nobody"))
		}),
		a.refreshCommand(),
		command("share SPACE...", "Let the workspace's members see private spaces, with all their history, and work there", func(ctx context.Context, args []string) error {
			for _, name := range args {
				space, err := client.Post[run.Space](ctx, a.api, a.route("spaces", name, "share"), struct{}{})
				if err != nil {
					return err
				}
				a.err.line(plain, "The space %s is shared with the workspace's members.", space.Name)
			}
			return nil
		}),
		remove,
	)
}

func (a *app) newSpaceCommand() *cobra.Command {
	var p placing
	cmd := command("new NAME", "Make a space with a choice of repos, or one that reviews a pull request", func(ctx context.Context, args []string) error {
		if err := p.parse(); err != nil {
			return err
		}
		p.request.Space = args[0]
		request, space, err := a.place(ctx, &p)
		if err == nil && space.ID != "" {
			err = run.Invalidf("there is a space %s already: choose another name", space.Name)
		}
		if err != nil {
			return err
		}
		space, err = client.Post[run.Space](ctx, a.api, "spaces", request)
		return a.done(err, "Made the space %s, in %s mode. Next: %s chat --space %s", space.Name, space.Mode, a.name, quoted(space.Name))
	})
	p.flags(cmd)
	return cmd
}

func spaceRow(space run.Space) []string {
	var repos []string
	for _, repo := range space.Repos {
		if repos = append(repos, cmp.Or(repo.Name, repo.Location)); repo.IsPull() {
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
	return []string{space.Name, mode, strconv.FormatInt(space.Turns, 10), age(space.UpdatedAt), strings.Join(repos, ", ")}
}

func (a *app) refreshCommand() *cobra.Command {
	var force bool
	cmd := command("refresh SPACE", "Make a space's worktrees anew from their sources, as for a pull request that has moved", func(ctx context.Context, args []string) error {
		route := client.Route(url.Values{"workspace": {a.workspace}, "force": {strconv.FormatBool(force)}}, "spaces", args[0], "refresh")
		report, err := client.Post[string](ctx, a.api, route, struct{}{})
		return a.done(err, "%s", cmp.Or(report, "The space has no worktrees yet: its first run gets the latest."))
	})
	cmd.Flags().BoolVar(&force, "force", false, "drop even what could not be saved")
	return cmd
}
