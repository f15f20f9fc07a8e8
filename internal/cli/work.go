package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/worktree"
)

// savedWork is what diff and fetch act on: a run's work, or that with one of the edits made after it.
type savedWork struct {
	run.Log
	edit int
}

func (w savedWork) route(what string, query url.Values) string {
	query.Set("edit", strconv.Itoa(w.edit))
	return client.Route(query, "runs", w.ID, what)
}

func editFlag(cmd *cobra.Command, edit *string) {
	cmd.Flags().StringVar(edit, "edit", "", "of the edits made by hand after the run, the one of this `number`, or 0 for none (default: the last before any refresh)")
}

func (a *app) findWork(ctx context.Context, args []string, edit string) (w savedWork, err error) {
	if w.Log, err = client.Get[run.Log](ctx, a.api, runRoute("work")(args)); err != nil {
		return w, err
	}
	id := run.ShortID(w.ID)
	last := len(w.Edits)
	if anew := slices.IndexFunc(w.Edits, func(e run.Edit) bool { return e.Anew }); anew >= 0 && edit == "" {
		last = anew
		a.err.line(yellow, "The space was refreshed after run %s, and then edited: --edit %d gives that.", id, len(w.Edits))
	}
	if w.edit, err = strconv.Atoi(cmp.Or(edit, strconv.Itoa(last))); err != nil || w.edit < 0 || w.edit > len(w.Edits) {
		return w, run.Invalidf("run %s has no edit %q: `%s show %[1]s` lists those that it has", id, edit, a.name)
	}
	if w.edit == 0 && w.SaveError != "" {
		return w, run.Invalidf("the work of run %s could not be saved (%s): it is still in the space %s, and the next run there saves it", id, w.SaveError, w.SpaceName)
	}
	if w.edit > 0 {
		w.Repos = w.Edits[w.edit-1].Repos
		a.err.line(yellow, "This is the space as it was edited after run %s (edit %d of %d). --edit 0 gives the run's own work.", id, w.edit, len(w.Edits))
	}
	return w, nil
}

func (a *app) diffCommand() *cobra.Command {
	var stat bool
	var edit string
	cmd := command("diff RUN", "Show what has changed in the space, up to the end of a run or so far", func(ctx context.Context, args []string) error {
		work, err := a.findWork(ctx, args, edit)
		if err != nil {
			return err
		}
		if !work.Closed() {
			defer a.err.line(yellow, "Run %s is still %s: this is its work so far.", run.ShortID(work.ID), work.Status)
		}
		defer a.warnLeftOut(work.ID, work.Repos)
		route := work.route("diff", url.Values{"stat": {strconv.FormatBool(stat)}})
		if _, ok := terminal(a.Out); !ok {
			return a.api.Download(ctx, route, a.Out) // byte for byte, so that `git apply` takes it
		}
		patch, w := io.Pipe()
		go func() { w.CloseWithError(a.api.Download(ctx, route, w)) }()
		return a.paint(patch)
	})
	cmd.Flags().BoolVar(&stat, "stat", false, "print a line for each file")
	editFlag(cmd, &edit)
	return cmd
}

func (a *app) paint(patch io.Reader) error {
	looks := map[byte]style{'+': green, '-': red, '@': cyan, 'd': bold}
	for lines, empty := bufio.NewReader(patch), true; ; empty = false {
		line, err := lines.ReadString('\n')
		if line != "" {
			a.out.line(looks[line[0]], "%s", strings.TrimSuffix(line, "\n"))
		}
		if errors.Is(err, io.EOF) {
			if empty {
				a.err.line(plain, "No changes.")
			}
			return nil
		}
		if err != nil {
			return err
		}
	}
}

func (a *app) fetchCommand() *cobra.Command {
	var into, branch, only, edit, file string
	var history bool
	cmd := command("fetch RUN", "Bring a run's work into your repo, as a branch", func(ctx context.Context, args []string) error {
		saved, err := a.findWork(ctx, args, edit)
		if err != nil {
			return err
		}
		if !saved.Closed() {
			return run.Invalidf("run %[2]s is still %[3]s: `%[1]s wait %[2]s` first, or see its work so far with `%[1]s diff %[2]s`", a.name, run.ShortID(saved.ID), saved.Status)
		}
		if file != "" {
			return a.fetchLeftOut(ctx, saved, only, file)
		}
		defer a.warnLeftOut(saved.ID, saved.Repos)
		repos := slices.DeleteFunc(slices.Clone(saved.Repos), func(work run.Work) bool {
			return !work.Changed() || (only != "" && work.Name != only)
		})
		tree, _, _ := strings.Cut(only, "/") // a submodule is listed only if it has changed
		switch {
		case only != "" && !slices.ContainsFunc(saved.Repos, func(work run.Work) bool { return work.Name == tree }):
			return run.Invalidf("run %s has no repo %q: `%s show %[1]s` names them", run.ShortID(saved.ID), only, a.name)
		case len(repos) == 0 && leftOutCount(saved.Repos) != "":
			a.err.line(plain, "Run %s saved no change%s, so there is nothing to fetch.", run.ShortID(saved.ID), labelled(" in", only))
		case len(repos) == 0:
			a.err.line(plain, "Run %s changed nothing%s, so there is nothing to fetch.", run.ShortID(saved.ID), labelled(" in", only))
		case len(repos) > 1 && into != "":
			return run.Invalidf("the run changed %d repos: with -C, choose one with --only (`dispatch show` names them)", len(repos))
		}
		name := "dispatch/" + run.ShortID(saved.ID)
		if saved.edit > 0 {
			name += "-edit-" + strconv.Itoa(saved.edit)
		}
		for _, work := range repos {
			err = errors.Join(err, a.fetch(ctx, saved, work, into, cmp.Or(branch, name), history))
		}
		return err
	})
	cmd.Flags().StringVarP(&into, "repo", "C", "", "the checkout to fetch into (default: the one that the run started from, else the current `folder`)")
	cmd.Flags().StringVarP(&branch, "branch", "b", "", "the branch's `name` (default: dispatch/RUN)")
	cmd.Flags().StringVar(&only, "only", "", "of several repos, just the one of this `name`")
	cmd.Flags().StringVar(&file, "file", "", "make no branch, and print the file at this `path`, which the saved work left out")
	cmd.Flags().BoolVar(&history, "history", false, "if the repo lacks the commit that the work is based on, bring that and its history too")
	editFlag(cmd, &edit)
	return cmd
}

func (a *app) fetch(ctx context.Context, saved savedWork, work run.Work, into, branch string, history bool) error {
	if _, err := os.Stat(work.Location); into == "" && err == nil && filepath.IsAbs(work.Location) {
		into = work.Location
	}
	into = cmp.Or(into, ".")
	checkout, err := worktree.Inspect(ctx, into)
	if err != nil {
		return err
	}
	query := url.Values{"repo": {work.Name}}
	// The source can only have lost the base, as after a rebase. Any other repo that lacks it may be the wrong one.
	if work.Base != "" && (history || checkout.Root == work.Location) {
		if has, err := checkout.Has(ctx, work.Base); err != nil {
			return err
		} else if !has {
			work.Base = ""
			query.Set("history", "true")
		}
	}
	bundle, err := os.CreateTemp("", "dispatch-*.bundle")
	if err != nil {
		return err
	}
	defer os.Remove(bundle.Name())
	err = a.api.Download(ctx, saved.route("bundle", query), bundle)
	if err := errors.Join(err, bundle.Close()); err != nil {
		return err
	}
	branches, err := worktree.Fetch(ctx, into, bundle.Name(), work, branch)
	if err != nil {
		return err
	}
	a.out.line(plain, "%s", strings.Join(branches, "\n"))
	changed, _ := changes(work)
	a.err.line(plain, "Fetched into %s: %s. Take it there with `git merge %s`.", into, changed, branch)
	unseen, err := checkout.CountUnseen(ctx, work.Upstream, branches)
	a.mentionUpstream(unseen, branch)
	return err
}
