// Package landing lands a run's work in the checkout that it started from, if that is on this host.
// It does for the console what `dispatch land` does, with the same code.
package landing

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/host/local"
	"github.com/dispatch/dispatch/internal/host/spaces"
	"github.com/dispatch/dispatch/internal/platform/git"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/worktree/userrepo"
)

// Service lands work on one host. Its callers have already checked that the user is the server's owner.
type Service struct {
	Host   *local.Host
	Runs   *runs.Service
	Spaces *spaces.Manager

	// busy lets one landing go on at a time, since two in one checkout would undo each other's steps.
	busy sync.Mutex
}

// Target is the place where the work on one repo would land.
type Target struct {
	Repo     string `json:"repo"`
	Checkout string `json:"checkout"`
	// Branch is the checkout's current branch, or "HEAD" if it is on none.
	Branch string `json:"branch"`
}

// Options say how to land.
type Options struct {
	// Method is merge, rebase, squash or uncommitted. The default is merge.
	Method string `json:"method,omitempty"`
	// Subject is the message of a commit for which the agent wrote none. The default is the run's task.
	Subject string `json:"subject,omitempty"`
	// Message replaces that of the merge or the squashed commit.
	Message string `json:"message,omitempty"`
	// Force lands even a run that did not deliver.
	Force bool `json:"force,omitempty"`
	// Branches has, by repo, the branch that the user expects. The landing is refused if a checkout is on another.
	Branches map[string]string `json:"branches,omitempty"`
}

// Outcome is how a landing ended.
type Outcome string

// The outcomes.
const (
	// Landed means that every checkout has the work.
	Landed Outcome = "landed"
	// Conflicted means that the work conflicts with a branch. Nothing has changed.
	Conflicted Outcome = "conflict"
	// Failed means that a checkout was not fit, or that git, a hook or the signing failed.
	Failed Outcome = "failed"
)

// Result says what a landing did.
type Result struct {
	Outcome Outcome `json:"outcome"`
	// Repos are those that have the work. After a failure, they are the ones that came before it.
	Repos []LandedRepo `json:"repos,omitempty"`
	// Problem says why the work has not landed.
	Problem  string    `json:"problem,omitempty"`
	Conflict *Conflict `json:"conflict,omitempty"`
	// Output is the end of what git and the hooks printed.
	Output   string   `json:"output,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
}

// LandedRepo is a repo whose checkout has the work.
type LandedRepo struct {
	Target
	// Commit is where the branch now stands. It is empty if the work is uncommitted, or was there already.
	Commit  string `json:"commit,omitempty"`
	Already bool   `json:"already,omitempty"`
}

// Conflict names the files that both the work and a branch have changed.
type Conflict struct {
	Target
	Paths []string `json:"paths"`
	// Resolution is the request for a run in which the agent resolves the conflict. Work that was edited by hand has none.
	Resolution *run.Request `json:"resolution,omitempty"`
}

var methods = map[string]userrepo.Method{
	"":            userrepo.Merge,
	"merge":       userrepo.Merge,
	"rebase":      userrepo.Rebase,
	"squash":      userrepo.Squash,
	"uncommitted": userrepo.Uncommitted,
}

// Targets says where a run's work would land, or why this host cannot land it. It does not ask whether the run delivered.
func (s *Service) Targets(ctx context.Context, r run.Run) ([]Target, error) {
	changed, err := userrepo.Landable(r.Log, userrepo.LandTerms{AllowUndelivered: true, AllowConflicts: true})
	if err != nil {
		return nil, err
	}
	return s.targetsOf(ctx, r, changed)
}

func (s *Service) targetsOf(ctx context.Context, r run.Run, changed []run.Work) ([]Target, error) {
	id := run.ShortID(r.ID)
	switch {
	case r.SaveError != "":
		return nil, run.Invalidf("the work of run %s could not be saved: the next run in the space %s saves it", id, r.SpaceName)
	case len(changed) == 0:
		return nil, run.Invalidf("run %s changed nothing, so there is nothing to land", id)
	case r.Host != s.Host.Name:
		return nil, run.Invalidf("run %s was on the host %s, so its checkout is not on this server's machine", id, r.Host)
	}
	targets := make([]Target, len(changed))
	for i, work := range changed {
		if !filepath.IsAbs(work.Location) {
			return nil, run.Invalidf("the repo %s came from a URL, and not from a checkout on the server's machine", work.Name)
		}
		checkout, err := userrepo.Inspect(ctx, work.Location)
		if err != nil {
			return nil, fmt.Errorf("find the checkout of %s: %w", work.Name, err)
		}
		// If the repo has been deleted, git may find one that is further up.
		if checkout.Bare || checkout.Root != work.Location {
			return nil, run.Invalidf("%s is not a checkout with a working tree", work.Location)
		}
		branch, err := git.User(checkout.Root).Branch(ctx)
		if err != nil {
			return nil, fmt.Errorf("read the branch of %s: %w", checkout.Root, err)
		}
		targets[i] = Target{Repo: work.Name, Checkout: checkout.Root, Branch: cmp.Or(branch, "HEAD")}
	}
	return targets, nil
}

// Land lands a run's work, and records that under the given name. edit is the number of the run's edit that r has as its work, or 0.
// Once it has begun, it goes on to its end even if ctx ends.
func (s *Service) Land(ctx context.Context, r run.Run, edit int, options Options, by string) (Result, error) {
	method, known := methods[options.Method]
	if !known {
		return Result{}, run.Invalidf("unknown method %.40q: choose merge, rebase, squash or uncommitted", options.Method)
	}
	if options.Message != "" && method != userrepo.Merge && method != userrepo.Squash {
		return Result{}, run.Invalidf("only a merge or a squash takes a message: leave it out")
	}
	history, err := s.Runs.DB.Runs(ctx, store.RunFilter{SpaceID: r.SpaceID, Limit: userrepo.HistoryLimit})
	if err != nil {
		return Result{}, fmt.Errorf("list the runs of the space: %w", err)
	}
	terms := userrepo.LandTerms{AllowUndelivered: options.Force}
	for _, earlier := range history {
		terms.History = append(terms.History, earlier.Log)
	}
	if edit > 0 {
		terms.Sync = r.Edits[edit-1].Sync
	}
	changed, err := userrepo.Landable(r.Log, terms)
	if err != nil {
		return Result{}, err
	}

	s.busy.Lock()
	defer s.busy.Unlock()
	targets, err := s.targetsOf(ctx, r, changed)
	if err != nil {
		return Result{}, err
	}
	scratch, err := os.MkdirTemp("", "dispatch-landing-")
	if err != nil {
		return Result{}, fmt.Errorf("make a folder for the bundles: %w", err)
	}
	defer os.RemoveAll(scratch)
	subject := run.Headline(strings.TrimPrefix(cmp.Or(options.Subject, r.Task), run.ResolutionPrefix), 72)
	jobs := make([]job, len(targets))
	for i, target := range targets {
		if expected := options.Branches[target.Repo]; expected != "" && expected != target.Branch {
			return Result{}, run.Invalidf("%s is now on %s, and not on %.255s: switch back, or land it again", target.Checkout, target.Branch, expected)
		}
		request := userrepo.LandRequest{Work: changed[i], Method: method, Subject: subject, Message: options.Message}
		request.Bundle = filepath.Join(scratch, fmt.Sprint(i, ".bundle"))
		if request.WholeHistory, err = s.writeBundle(ctx, r, changed[i], request.Bundle); err != nil {
			return Result{}, err
		}
		jobs[i] = job{Target: target, Request: request}
	}

	ctx = context.WithoutCancel(ctx)
	result, err := landDetached(ctx, jobs, scratch)
	if err != nil {
		return Result{}, err
	}
	if result.Conflict != nil && edit == 0 {
		resolution := userrepo.ResolutionRequest(r.Log)
		resolution.Workspace = r.WorkspaceID
		resolution.Repos = []run.Source{{Location: result.Conflict.Checkout, Ref: result.Conflict.Branch}}
		result.Conflict.Resolution = &resolution
	}
	for i, repo := range result.Repos {
		result.Warnings = append(result.Warnings, s.record(ctx, r, changed[i], repo, by)...)
	}
	return result, nil
}

// writeBundle writes the work on one repo to a file. If the checkout has lost the base commit, as after a rebase, the bundle gets the whole history.
func (s *Service) writeBundle(ctx context.Context, r run.Run, work run.Work, name string) (wholeHistory bool, err error) {
	if work.Base != "" {
		hasBase, err := userrepo.Checkout{Root: work.Location}.Has(ctx, work.Base)
		if err != nil {
			return false, fmt.Errorf("look for the work's base commit: %w", err)
		}
		wholeHistory = !hasBase
	}
	file, err := os.Create(name) //nolint:gosec // the name is in a private folder
	if err != nil {
		return false, fmt.Errorf("create a file for the bundle: %w", err)
	}
	bundleErr := s.Spaces.Bundle(ctx, r, work.Name, wholeHistory, file)
	return wholeHistory, errors.Join(bundleErr, file.Close())
}

// record notes a landing in the run, and returns what the user should know besides.
func (s *Service) record(ctx context.Context, r run.Run, work run.Work, repo LandedRepo, by string) (warnings []string) {
	if len(work.Others) > 0 {
		warnings = append(warnings, fmt.Sprintf("The agent's other branches and stashes in %s are not landed: `dispatch fetch %s` brings them.", work.Name, run.ShortID(r.ID)))
	}
	if repo.Already {
		return warnings
	}
	if _, err := s.Runs.RecordLanding(ctx, r.ID, run.Landing{Repo: repo.Repo, Branch: repo.Branch, Commit: repo.Commit, By: by}); err != nil {
		warnings = append(warnings, fmt.Sprintf("The run will not be shown as landed, since that could not be stored: %v", err))
	}
	return warnings
}
