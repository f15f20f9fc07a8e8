package cli

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/worktree/userrepo"
)

// savedWork is what diff, fetch and land act on: a run's own work, or that work with the edits that a person made after the run.
type savedWork struct {
	run.Log
	// edit is the number of the chosen edit, from 1, and Repos then holds the work as of that edit. 0 means the run's own work.
	edit int
}

// route returns the route of one form of the work, such as "diff" or "bundle".
func (w savedWork) route(form string, query url.Values) string {
	query.Set("edit", strconv.Itoa(w.edit))
	return client.Route(query, "runs", w.ID, form)
}

// subject returns the task that the work is for. That of a run which only resolved conflicts is the task before it.
func (w savedWork) subject() string { return strings.TrimPrefix(w.Task, run.ResolutionPrefix) }

// sync returns the sync that left this work, or nil if the run or a person did.
func (w savedWork) sync() *run.Sync {
	if w.edit == 0 {
		return nil
	}
	return w.Edits[w.edit-1].Sync
}

// unresolved lists the files in which a sync's conflicts are still to be resolved.
func (w savedWork) unresolved() []string { return run.Unresolved(w.Repos, w.sync()) }

// warnOfConflicts tells the user if the work that they are given has unresolved conflicts.
func (a *app) warnOfConflicts(saved savedWork) {
	if left := saved.unresolved(); len(left) > 0 && saved.Closed() {
		a.warnf("This work has unresolved conflicts in %s. `%s sync %s` has the agent resolve them.", run.ListPaths(left), a.program, shellQuote(saved.SpaceName))
	}
}

func addEditFlag(cmd *cobra.Command, edit *string) {
	cmd.Flags().StringVar(edit, "edit", "",
		"take the work as it was after edit or sync `N` since the run; 0 is the run's own (default: the last before any refresh)")
}

// findWork returns a run's work as of the edit that the value of --edit chooses.
func (a *app) findWork(ctx context.Context, runID, editFlag string) (savedWork, error) {
	log, err := client.Get[run.Log](ctx, a.api, runRoute(runID, "work"))
	if err != nil {
		return savedWork{}, err
	}
	edit, err := a.chooseEdit(log, editFlag)
	if err != nil {
		return savedWork{}, err
	}
	id := run.ShortID(log.ID)
	if edit == 0 && log.SaveError != "" {
		return savedWork{}, run.Invalidf("the work of run %s could not be saved (%s): it is still in the space %s, and the next run there saves it",
			id, log.SaveError, log.SpaceName)
	}
	saved := savedWork{Log: log, edit: edit}
	if edit == 0 {
		return saved, nil
	}
	saved.Repos = log.Edits[edit-1].Repos
	if slices.ContainsFunc(log.Edits[:edit], func(earlier run.Edit) bool { return earlier.Sync == nil }) {
		a.warnf("This is the space as it was edited after run %s (edit %d of %d). --edit 0 gives the run's own work.", id, edit, len(log.Edits))
	}
	return saved, nil
}

// chooseEdit parses --edit. The default is the last edit that builds on the run's work. A refresh makes the worktrees
// anew from their sources, so the edits after one do not.
func (a *app) chooseEdit(log run.Log, editFlag string) (int, error) {
	id := run.ShortID(log.ID)
	if editFlag == "" {
		beforeRefresh := slices.IndexFunc(log.Edits, func(edit run.Edit) bool { return edit.Anew })
		if beforeRefresh < 0 {
			return len(log.Edits), nil
		}
		a.warnf("The space was refreshed after run %s, and then edited: --edit %d gives that.", id, len(log.Edits))
		return beforeRefresh, nil
	}
	edit, err := strconv.Atoi(editFlag)
	valid := err == nil && edit >= 0 && edit <= len(log.Edits)
	if !valid {
		return 0, run.Invalidf("run %s has no edit %q: `%s show %[1]s` lists those that it has", id, editFlag, a.program)
	}
	return edit, nil
}

// targetFolder returns the checkout that is to get some work: the one that the user named, else the one that the run
// started from if that is on this machine, and else the current folder.
func targetFolder(named string, work run.Work) string {
	if named != "" {
		return named
	}
	if _, err := os.Stat(work.Location); err == nil && filepath.IsAbs(work.Location) {
		return work.Location
	}
	return "."
}

// downloadBundle writes the work on one repo to a temporary file, which the caller must remove.
//
// If the repo that the run started from lacks the base commit, it has lost it, as after a rebase, so the bundle gets the whole
// history without asking. Any other repo that lacks it may be the wrong repo, and gets the history only with anyRepo.
func (a *app) downloadBundle(ctx context.Context, saved savedWork, work run.Work, into userrepo.Checkout, anyRepo bool) (name string, wholeHistory bool, err error) {
	if work.Base != "" && (anyRepo || into.Root == work.Location) {
		hasBase, err := into.Has(ctx, work.Base)
		if err != nil {
			return "", false, err
		}
		wholeHistory = !hasBase
	}
	file, err := os.CreateTemp("", "dispatch-*.bundle")
	if err != nil {
		return "", false, fmt.Errorf("create a file for the bundle: %w", err)
	}
	query := url.Values{"repo": {work.Name}, "history": {strconv.FormatBool(wholeHistory)}}
	downloadErr := a.api.Download(ctx, saved.route("bundle", query), file)
	if err := errors.Join(downloadErr, file.Close()); err != nil {
		return "", false, errors.Join(err, os.Remove(file.Name()))
	}
	return file.Name(), wholeHistory, nil
}
