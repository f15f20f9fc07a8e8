package cli

import (
	"context"
	"net/url"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/dispatch/dispatch/internal/client"
	"github.com/dispatch/dispatch/internal/run"
)

func (a *app) spaceRoute(name string, rest ...string) string {
	return client.Route(url.Values{"workspace": {a.workspace}}, append([]string{"spaces", name}, rest...)...)
}

func (a *app) spaceCommand() *cobra.Command {
	var force bool
	remove := command("rm SPACE...", "Delete spaces and their worktrees; saved work stays", func(ctx context.Context, args []string) error {
		for _, name := range args {
			route := client.Route(url.Values{"workspace": {a.workspace}, "force": {strconv.FormatBool(force)}}, "spaces", name)
			space, err := client.Delete[run.Space](ctx, a.api, route)
			if err != nil {
				return err
			}
			a.err.line(plain, "Deleted the space %s. The work of its runs can still be fetched.", space.Name)
		}
		return nil
	})
	remove.Flags().BoolVar(&force, "force", false, "delete even work that could not be saved")
	list := query(a, "ls", "List spaces, the last used first", func([]string) string {
		return client.Route(url.Values{"workspace": {a.workspace}}, "spaces")
	}, a.showSpaces)
	return parent("space", "List and delete spaces: conversations with their own worktrees", list, remove)
}

func (a *app) showSpaces(spaces []run.Space) {
	if len(spaces) == 0 {
		a.err.line(plain, "No spaces.")
		return
	}
	rows := [][]string{{"SPACE", "MODE", "MESSAGES", "LAST USED", "REPOS"}}
	for _, space := range spaces {
		var repos []string
		for _, repo := range space.Repos {
			repos = append(repos, repo.Location)
		}
		mode := string(space.Mode)
		if space.TakeOver != nil {
			mode += ", taken over"
		}
		rows = append(rows, []string{space.Name, mode, strconv.FormatInt(space.Messages, 10), age(space.UpdatedAt), strings.Join(repos, ", ")})
	}
	a.out.table(rows)
}
