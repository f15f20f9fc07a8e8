package cli

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/git"
	"github.com/dispatch/dispatch/internal/worktree/userrepo"
)

// landOptions holds the flags of land.
type landOptions struct {
	into, only, edit, message   string
	squash, rebase, uncommitted bool
	force, resolve              bool
}

func (o landOptions) method() userrepo.Method {
	switch {
	case o.squash:
		return userrepo.Squash
	case o.rebase:
		return userrepo.Rebase
	case o.uncommitted:
		return userrepo.Uncommitted
	}
	return userrepo.Merge
}

func (a *app) landCommand() *cobra.Command {
	var opts landOptions
	cmd := command("land [RUN...]", "Put a run's work on your current branch, with your own git", func(ctx context.Context, args []string) error {
		return a.forEachRun(args, func(id string) error { return a.land(ctx, id, opts) })
	})
	cmd.Long = "Merge the work of each run into your current branch, and print the new commit. Your hooks and your signing apply.\n" +
		"A landing happens whole or not at all, and never touches your uncommitted changes."
	flags := cmd.Flags()
	flags.StringVarP(&opts.into, "repo", "C", "", "the checkout to land in (default: the one that the run started from, else the current `folder`)")
	flags.BoolVar(&opts.squash, "squash", false, "make one commit")
	flags.BoolVar(&opts.rebase, "rebase", false, "make each of the agent's commits again, on top of your branch")
	flags.BoolVar(&opts.uncommitted, "uncommitted", false, "change the files, and make no commit")
	flags.StringVarP(&opts.message, "message", "m", "", "the `text` of the merge or the squashed commit (default: from the task and the agent's commits)")
	flags.BoolVar(&opts.resolve, "resolve", false, "on a conflict, sync the space and have the agent resolve it, without asking")
	flags.BoolVar(&opts.force, "force", false, "land even a run that did not deliver, or work that failed a check or has unresolved conflicts")
	flags.StringVar(&opts.only, "only", "", "of several repos, just the one of this `name`")
	addEditFlag(cmd, &opts.edit)
	cmd.MarkFlagsMutuallyExclusive("squash", "rebase", "uncommitted")
	cmd.MarkFlagsMutuallyExclusive("message", "rebase", "uncommitted")
	return cmd
}

func (a *app) land(ctx context.Context, runID string, opts landOptions) error {
	saved, err := a.findWork(ctx, runID, opts.edit)
	if err != nil {
		return err
	}
	history, err := a.historyOf(ctx, saved.Log)
	if err != nil {
		return err
	}
	terms := userrepo.LandTerms{Only: opts.only, Sync: saved.sync(), History: history, AllowUndelivered: opts.force, AllowConflicts: opts.force}
	changed, err := userrepo.Landable(saved.Log, terms)
	if err != nil {
		return err
	}
	if len(changed) > 1 && opts.into != "" {
		return run.Invalidf("run %s changed %d repos: with -C, choose one with --only", run.ShortID(saved.ID), len(changed))
	}
	defer a.warnOfLeftOut(saved.ID, saved.Repos)
	if len(changed) == 0 && saved.sync() != nil {
		a.notef("The base that run %s was synced with has all of its work, so there is nothing to land.", run.ShortID(saved.ID))
	} else if len(changed) == 0 {
		a.notef("Run %s changed nothing%s, so there is nothing to land.", run.ShortID(saved.ID), labelled(" in", opts.only))
	}
	// Every repo is planned before any is changed, so that a conflict in one leaves all as they are.
	landings := make([]*userrepo.Landing, len(changed))
	for i, work := range changed {
		landings[i], err = a.planLanding(ctx, saved, work, opts)
		if conflict, ok := errors.AsType[*userrepo.ConflictError](err); ok {
			return a.offerResolution(ctx, saved, work, opts, conflict)
		}
		if err != nil {
			return err
		}
	}
	for i, work := range changed {
		if err := a.applyLanding(ctx, saved, work, landings[i]); err != nil {
			return err
		}
	}
	return nil
}

// historyOf lists the latest runs in the space of a run. A space that has been deleted has none.
func (a *app) historyOf(ctx context.Context, log run.Log) ([]run.Log, error) {
	query := url.Values{"workspace": {log.WorkspaceID}, "space": {log.SpaceID}, "limit": {strconv.Itoa(userrepo.HistoryLimit)}}
	history, err := client.Get[[]run.Log](ctx, a.api, client.Route(query, "runs"))
	if refusedWith(err, http.StatusNotFound) {
		return nil, nil
	}
	return history, err
}

func (a *app) planLanding(ctx context.Context, saved savedWork, work run.Work, opts landOptions) (*userrepo.Landing, error) {
	checkout, err := userrepo.Inspect(ctx, targetFolder(opts.into, work))
	if err != nil {
		return nil, err
	}
	recovered, err := checkout.RecoverLanding(ctx)
	if err != nil {
		return nil, err
	}
	if recovered != "" {
		a.warnf("%s", recovered)
	}
	bundle, wholeHistory, err := a.downloadBundle(ctx, saved, work, checkout, false)
	if err != nil {
		return nil, err
	}
	defer os.Remove(bundle)
	return checkout.PlanLanding(ctx, userrepo.LandRequest{
		Bundle:       bundle,
		WholeHistory: wholeHistory,
		WithMarkers:  opts.force,
		Work:         work,
		Method:       opts.method(),
		Subject:      run.Headline(saved.subject(), 72),
		Message:      opts.message,
	})
}

func (a *app) applyLanding(ctx context.Context, saved savedWork, work run.Work, landing *userrepo.Landing) error {
	id := run.ShortID(saved.ID)
	if len(work.Others) > 0 {
		defer a.warnf("The agent's other branches and stashes are not landed: `%s fetch %s` brings them.", a.program, id)
	}
	if landing.Empty() {
		a.notef("%s has the work of run %s already.", landing.Branch, id)
		return nil
	}
	interruptible, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	commit, err := landing.Apply(interruptible, a.Err)
	stop()
	if err != nil {
		return err
	}
	if commit == "" {
		a.notef("The work of run %s is in your files, uncommitted.", id)
	} else {
		a.resultf("%s", commit)
		a.notef("Landed run %s on %s.", id, landing.Branch)
	}
	record := run.Landing{Repo: work.Name, Branch: landing.Branch, Commit: commit}
	if _, err := client.Post[run.Log](ctx, a.api, runRoute(saved.ID, "landings"), record); err != nil {
		a.warnf("The server could not be told, so `%s ls` will not show it as landed: %v", a.program, err)
	}
	return nil
}

// offerResolution deals with a conflict. If the user agrees, it syncs the run's space with their branch, which has the agent resolve it.
// Nothing is landed either way, since nobody has read the result.
func (a *app) offerResolution(ctx context.Context, saved savedWork, work run.Work, opts landOptions, conflict error) error {
	id := run.ShortID(saved.ID)
	a.warnf("Run %s was not landed: %v.", id, conflict)
	wanted := opts.resolve || (a.interactive() && a.confirm("Have the agent resolve that?"))
	if !wanted {
		a.notef("To have the agent resolve that: %s land %s --resolve", a.program, id)
		return exitFailed
	}
	space, err := a.findSpaceOrRunsSpace(ctx, saved.ID)
	if err != nil {
		return err
	}
	onto, err := refToSyncWith(ctx, work, opts)
	if err != nil {
		return err
	}
	err = a.sync(ctx, space, syncOptions{request: run.SyncRequest{Onto: onto, Repo: work.Name}})
	if client.IsMistake(err) && strings.Contains(err.Error(), onto) && git.IsID(onto) {
		return run.Invalidf("the space gets its commits from %s, which lacks your commit %.12s: push your branch there, and try again", work.Location, onto)
	}
	if err != nil {
		return err
	}
	a.notef("Nothing is landed yet. Read `%[1]s diff %[2]s`, and then `%[1]s land %[2]s`.", a.program, shellQuote(space.Name))
	return exitFailed
}

// refToSyncWith names the branch that a landing is for, as the space's source knows it. Another clone's branch of the same name
// may differ from the source's, so that goes by its commit, which must have been pushed.
func refToSyncWith(ctx context.Context, work run.Work, opts landOptions) (string, error) {
	checkout, err := userrepo.Inspect(ctx, targetFolder(opts.into, work))
	if err != nil {
		return "", err
	}
	if checkout.Root == work.Location {
		return checkout.Branch(ctx)
	}
	return checkout.Head(ctx)
}
