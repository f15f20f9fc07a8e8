package cli

import (
	"context"
	"net/http"

	"github.com/spf13/cobra"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/worktree/userrepo"
)

// syncOptions holds the flags of sync.
type syncOptions struct {
	request      run.SyncRequest
	detach, json bool
}

func (a *app) syncCommand() *cobra.Command {
	var opts syncOptions
	cmd := command("sync [SPACE...]", "Bring your new commits into a space, and rebase its work on them", func(ctx context.Context, names []string) error {
		if err := a.ensureServer(ctx); err != nil {
			return err
		}
		if len(names) == 0 {
			latest, err := a.latestRunOfRepo(ctx)
			if err != nil {
				return err
			}
			names = []string{latest.ID}
		}
		return a.forEachRun(names, func(name string) error {
			space, err := a.findSpaceOrRunsSpace(ctx, name)
			if err != nil {
				return err
			}
			if len(names) > 1 && !opts.json {
				a.stderr.line(bold, "%s", space.Name)
			}
			return a.sync(ctx, space, opts)
		})
	})
	cmd.Long = "Rebase a space's work, committed and uncommitted, on the newest commit of the branch that it started from.\n" +
		"Conflicts go to the agent, as a run in the same conversation. Without any, no model is called.\n\n" +
		"Exit status: 0 synced, 1 failed, 2 refused, 3 conflicts are left."
	cmd.ValidArgsFunction = func(cmd *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
		return a.completeSpaces(cmd.Context()), cobra.ShellCompDirectiveNoFileComp
	}
	flags := cmd.Flags()
	flags.StringVar(&opts.request.Onto, "onto", "", "rebase on this `branch`, tag or commit instead; later syncs follow a branch")
	flags.StringVar(&opts.request.Repo, "only", "", "of several repos, just the one of this `name`")
	flags.BoolVarP(&opts.detach, "detach", "d", false, "on a conflict, print the id of the run that resolves it, and leave that running")
	flags.BoolVar(&opts.json, "json", false, "print the result as JSON, and leave any run running")
	return cmd
}

// findSpaceOrRunsSpace finds the space of a name, or else that of the run with this id.
func (a *app) findSpaceOrRunsSpace(ctx context.Context, name string) (run.Space, error) {
	space, notASpace := client.Get[run.Space](ctx, a.api, a.route("spaces", name))
	if !refusedWith(notASpace, http.StatusNotFound) {
		return space, notASpace
	}
	log, err := a.getRun(ctx, name)
	if err != nil {
		return run.Space{}, notASpace
	}
	space, err = client.Get[run.Space](ctx, a.api, a.route("spaces", log.SpaceID))
	if refusedWith(err, http.StatusNotFound) {
		return space, run.Invalidf("the space of run %[2]s has been deleted, or is in another workspace: `%[1]s fetch %[2]s` gives you its work", a.program, run.ShortID(log.ID))
	}
	return space, err
}

// sync rebases a space's work, and watches the run that resolves its conflicts, if there are any.
func (a *app) sync(ctx context.Context, space run.Space, opts syncOptions) error {
	watch := watchOptions{detach: opts.detach || opts.json}
	var checkouts []userrepo.Checkout
	for _, repo := range space.Repos {
		if checkout, local := a.checkoutAt(ctx, repo.Location); local {
			checkouts = append(checkouts, checkout)
		}
	}
	request := api.SyncRequest{SyncRequest: opts.request, Caller: a.watchingCaller(watch)}
	request.Keys = append(request.Keys, a.trustedSecrets(ctx, checkouts)...)
	request.CoAuthor = gitUser(ctx, checkouts)
	result, err := client.Post[run.SyncResult](ctx, a.api, a.route("spaces", space.ID, "sync"), request)
	if err != nil {
		return err
	}
	if opts.json {
		return printJSON(a, result)
	}
	a.notef("%s", result.Summary)
	if len(result.Repos) == 0 && opts.request.Onto == "" {
		a.explainWhatSyncFollows(ctx, space)
	}
	switch {
	case result.Run == nil && len(result.Conflicts) > 0:
		return exitNotDelivered
	case result.Run == nil:
		return nil
	}
	if err := a.watch(ctx, *result.Run, watch); err != nil || opts.detach {
		return err
	}
	return a.reportMarkersLeft(ctx, *result.Run)
}

// reportMarkersLeft fails if a run that was to resolve conflicts has left their markers in the files.
func (a *app) reportMarkersLeft(ctx context.Context, resolution run.Log) error {
	saved, err := a.findWork(ctx, resolution.ID, "0")
	if err != nil {
		return err
	}
	if left := saved.unresolved(); len(left) > 0 {
		a.warnf("Conflict markers are left in %s. `%s sync %s` has the agent try again.", run.ListPaths(left), a.program, shellQuote(saved.SpaceName))
		return exitNotDelivered
	}
	return nil
}

// checkoutAt returns the checkout that a source's location names, if that is one on this machine.
func (a *app) checkoutAt(ctx context.Context, location string) (checkout userrepo.Checkout, local bool) {
	if a.api.URL != "" || isURLOrLinkedName(location) {
		return checkout, false
	}
	checkout, err := userrepo.Inspect(ctx, location)
	return checkout, err == nil && !checkout.Bare
}

// localBases calls visit with each base of a space whose source is a checkout on this machine. It is for hints, so it reports no error.
func (a *app) localBases(ctx context.Context, space run.Space, visit func(run.Base, userrepo.Checkout)) {
	bases, _ := client.Get[[]run.Base](ctx, a.api, a.route("spaces", space.ID, "bases"))
	for _, base := range bases {
		if checkout, local := a.checkoutAt(ctx, base.Location); local {
			visit(base, checkout)
		}
	}
}

// explainWhatSyncFollows helps a user whose sync brought nothing because their commits are on another branch.
func (a *app) explainWhatSyncFollows(ctx context.Context, space run.Space) {
	a.localBases(ctx, space, func(base run.Base, checkout userrepo.Checkout) {
		branch, err := checkout.Branch(ctx)
		if err == nil && base.Branch != "" && branch != base.Branch {
			a.hintf("It follows %s, and %s is not on that branch. To follow yours: %s sync %s --onto %s",
				base.Branch, checkout.Root, a.program, shellQuote(space.Name), shellQuote(branch))
		}
	})
}

// warnIfCheckoutMovedOn tells a user who goes on in a space that its agent lacks their newer commits. A zero space is a new one.
func (a *app) warnIfCheckoutMovedOn(ctx context.Context, space run.Space) {
	if space.ID == "" {
		return
	}
	a.localBases(ctx, space, func(base run.Base, checkout userrepo.Checkout) {
		count, err := checkout.CountSince(ctx, base)
		if err == nil && count > 0 {
			a.warnf("Your checkout has moved on: the space lacks %s of %s. `%s sync %s` brings that in, once this run has ended.",
				plural(count, "commit"), checkout.Root, a.program, shellQuote(space.Name))
		}
	})
}
