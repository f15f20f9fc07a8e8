package cli

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/core/pull"
	"github.com/dispatch/dispatch/internal/core/run"
)

func (a *app) watchCommand() *cobra.Command {
	list := tablePrinter(a, "No repo is watched.", []string{"REPO", "LABEL", "HANDLE", "MERGE", "STATE"}, func(w pull.Watch) []string {
		return []string{w.Path, w.Label, "@" + w.Handle, cmp.Or(w.Merge, "off"), cmp.Or(w.Problem, "ok")}
	})
	return parentCommand("watch", "Let labels, assignments and mentions on a forge start work",
		a.watchAddCommand(),
		queryCommand(a, "ls", "List the watched repos", a.collectionRoute("watches"), list),
		command("rm REPO", "Stop watching a repo", a.removeWatch),
	)
}

func (a *app) watchAddCommand() *cobra.Command {
	var settings pull.WatchSettings
	var asJSON bool
	cmd := command("add [REPO]", "Watch a repo, or replace the settings of its watch", func(ctx context.Context, args []string) error {
		place := spaceOptions{repos: args}
		sources, err := place.resolveSources(ctx, a.api.URL != "")
		if err != nil {
			return err
		}
		if len(sources) == 0 {
			return run.Invalidf("name the repo to watch: a checkout, a git URL or a linked repo")
		}
		settings.Repo = sources[0].Location
		if err := a.ensureServer(ctx); err != nil {
			return err
		}
		watch, err := client.Post[api.NewWatch](ctx, a.api, a.route("watches"), settings)
		if err != nil {
			return err
		}
		if asJSON {
			return printJSON(a, watch)
		}
		a.notef("Watching %s. People with write access start work with the label %s, or by mentioning or assigning @%s,\nand a review with the label %s, or with \"@%[3]s review\".",
			watch.Path, watch.Label, watch.Handle, watch.ReviewLabel)
		a.notef("Its runs use the server's key, never your shell's: `%s credentials set` stores one.", a.program)
		a.notef("The server polls. If the forge can reach it, this webhook makes it react at once:")
		a.printFields([]field{{"Path", watch.WebhookPath}, {"Secret", watch.WebhookSecret}})
		return nil
	})
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&settings.Label, "label", pull.DefaultLabel, "the `label` that starts work on an issue")
	flags.StringVar(&settings.ReviewLabel, "review-label", pull.DefaultReviewLabel, "the `label` that starts a review of a pull request")
	flags.StringVar(&settings.Handle, "handle", pull.DefaultHandle, "the `login` that people mention, assign, or ask for a review")
	flags.StringToStringVar(&settings.Users, "user", nil, "let a `LOGIN=USER` act with that user's rights; repeat it for several (default: a member's)")
	flags.StringVar(&settings.Agent, "agent", "", "the agent's `name` (default: the workspace's)")
	flags.StringVar((*string)(&settings.Model), "model", "", "`PROVIDER/MODEL` or a short name (default: the agent's)")
	flags.StringVar(&settings.Check, "check", "", "a `command` that the work must pass before it is pushed (default: the repo's)")
	flags.StringVar(&settings.Base, "base", "", "the `branch` to start from and merge into (default: the repo's)")
	flags.BoolVar(&settings.Draft, "draft", false, "open pull requests as drafts")
	addTermsFlags(cmd, &settings.Terms)
	flags.BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func (a *app) removeWatch(ctx context.Context, args []string) error {
	removed, err := client.Delete[pull.Watch](ctx, a.api, a.route("watches", args[0]))
	if err != nil {
		return err
	}
	a.notef("%s is no longer watched.", removed.Path)
	return nil
}
