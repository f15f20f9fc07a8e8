package cli

import (
	"context"
	"errors"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/worktree/userrepo"
)

// fetchOptions holds the flags of fetch.
type fetchOptions struct {
	into    string
	branch  string
	only    string
	edit    string
	file    string
	history bool
}

func (a *app) fetchCommand() *cobra.Command {
	var opts fetchOptions
	cmd := command("fetch [RUN...]", "Bring a run's work into your repo, as a branch", func(ctx context.Context, args []string) error {
		if len(args) > 1 && (opts.branch != "" || opts.file != "") {
			return run.Invalidf("--branch and --file go with one run")
		}
		return a.forEachRun(args, func(id string) error { return a.fetch(ctx, id, opts) })
	})
	flags := cmd.Flags()
	flags.StringVarP(&opts.into, "repo", "C", "", "the checkout to fetch into (default: the one that the run started from, else the current `folder`)")
	flags.StringVarP(&opts.branch, "branch", "b", "", "the branch's `name` (default: dispatch/RUN)")
	flags.StringVar(&opts.only, "only", "", "of several repos, just the one of this `name`")
	flags.StringVar(&opts.file, "file", "", "make no branch, and print the file at this `path`, which the saved work left out")
	flags.BoolVar(&opts.history, "history", false, "if the repo lacks the commit that the work is based on, bring that and its history too")
	addEditFlag(cmd, &opts.edit)
	return cmd
}

func (a *app) fetch(ctx context.Context, runID string, opts fetchOptions) error {
	saved, err := a.findWork(ctx, runID, opts.edit)
	if err != nil {
		return err
	}
	id := run.ShortID(saved.ID)
	if !saved.Closed() {
		return run.Invalidf("run %[2]s is still %[3]s: `%[1]s wait %[2]s` first, or see its work so far with `%[1]s diff %[2]s`", a.program, id, saved.Status)
	}
	if opts.file != "" {
		return a.fetchLeftOutFile(ctx, saved, opts.only, opts.file)
	}
	defer a.warnOfLeftOut(saved.ID, saved.Repos)
	defer a.warnOfConflicts(saved)

	if opts.only != "" {
		// --only may name a submodule, as REPO/PATH. A submodule is listed only if it has changed, so look for its repo.
		top, _, _ := strings.Cut(opts.only, "/")
		if !slices.ContainsFunc(saved.Repos, func(work run.Work) bool { return work.Name == top }) {
			return run.Invalidf("run %s has no repo %q: `%s show %[1]s` names them", id, opts.only, a.program)
		}
	}
	var changed []run.Work
	for _, work := range saved.Repos {
		if work.Changed() && (opts.only == "" || work.Name == opts.only) {
			changed = append(changed, work)
		}
	}
	switch {
	case len(changed) == 0 && countLeftOut(saved.Repos) > 0:
		a.notef("Run %s saved no change%s, so there is nothing to fetch.", id, labelled(" in", opts.only))
	case len(changed) == 0 && saved.sync() != nil:
		a.notef("The base that run %s was synced with has all of its work, so there is nothing to fetch.", id)
	case len(changed) == 0:
		a.notef("Run %s changed nothing%s, so there is nothing to fetch.", id, labelled(" in", opts.only))
	case len(changed) > 1 && opts.into != "":
		return run.Invalidf("the run changed %d repos: with -C, choose one with --only (`dispatch show` names them)", len(changed))
	}

	if opts.branch == "" {
		opts.branch = "dispatch/" + id
		if saved.edit > 0 {
			opts.branch += "-edit-" + strconv.Itoa(saved.edit)
		}
	}
	var failures []error
	for _, work := range changed {
		failures = append(failures, a.fetchRepo(ctx, saved, work, opts))
	}
	return errors.Join(failures...)
}

// fetchRepo downloads the work on one repo as a git bundle, and makes its branches in the user's checkout.
func (a *app) fetchRepo(ctx context.Context, saved savedWork, work run.Work, opts fetchOptions) error {
	into := targetFolder(opts.into, work)
	checkout, err := userrepo.Inspect(ctx, into)
	if err != nil {
		return err
	}
	bundle, wholeHistory, err := a.downloadBundle(ctx, saved, work, checkout, opts.history)
	if err != nil {
		return err
	}
	defer os.Remove(bundle)
	if wholeHistory {
		work.Base = ""
	}
	branches, err := userrepo.Fetch(ctx, into, bundle, work, opts.branch)
	if err != nil {
		return err
	}
	a.resultf("%s", strings.Join(branches, "\n"))
	tip, err := checkout.BranchTip(ctx, opts.branch)
	if err != nil {
		return err
	}
	switch {
	case tip != work.Head:
		a.warnf("%s is already past this run's work, and was not moved. To get the work as this run left it, give another --branch.", opts.branch)
	case work.FilesChanged == 0 && len(work.Others) > 0:
		a.notef("Fetched into %s: %s. The work is on %s.", into, formatChanges(work), strings.Join(branches[1:1+len(work.Others)], ", "))
	default:
		a.notef("Fetched into %s: %s. Take it there with `git merge %s`.", into, formatChanges(work), opts.branch)
	}

	// The diff leaves out commits that the agent merged from origin. Tell the user of those that are new to their repo.
	unseen, err := checkout.CountUnseen(ctx, work.Upstream, branches)
	if unseen > 0 {
		a.warnf("%s also has %s that the agent fetched from origin and your repo lacked. `%s diff` does not show them: `git log %[1]s` does.",
			opts.branch, plural(unseen, "commit"), a.program)
	}
	return err
}

// fetchLeftOutFile prints a file that was left out of the saved work. If several repos may have left out that path,
// only must name one of them.
func (a *app) fetchLeftOutFile(ctx context.Context, saved savedWork, only, path string) error {
	id := run.ShortID(saved.ID)
	repos := slices.DeleteFunc(slices.Clone(saved.Repos), func(work run.Work) bool {
		if only != "" {
			return work.Name != only
		}
		return !work.LeftOut.MayHave(path)
	})
	if len(repos) == 0 {
		return run.Invalidf("run %[2]s did not leave out %[3]q: `%[1]s show %[2]s` lists what it did", a.program, id, path)
	}
	if len(repos) > 1 {
		return run.Invalidf("%d repos may have left out %q: choose one with --only", len(repos), path)
	}
	if isTerminal(a.Out) {
		return run.Invalidf("the file may be large, binary or secret: send it to a file, as in `%s fetch %s --file PATH > FILE`", a.program, id)
	}
	route := saved.route("left-out", url.Values{"repo": {repos[0].Name}, "path": {path}})
	return a.api.Download(ctx, route, a.Out)
}
