package userrepo

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/git"
	"github.com/dispatch/dispatch/internal/worktree/rebase"
)

// Method is a way to put work on a branch.
type Method int

// The methods.
const (
	// Merge makes a merge commit. Work of which the agent committed nothing becomes one plain commit.
	Merge Method = iota
	// Rebase makes each of the agent's commits again, on top of the branch.
	Rebase
	// Squash makes one commit.
	Squash
	// Uncommitted only changes the files.
	Uncommitted
)

// LandRequest describes the work to land.
type LandRequest struct {
	// Bundle is the file that holds Work.
	Bundle string
	Work   run.Work
	// WholeHistory is set if the bundle also holds the commit that the work is based on.
	WholeHistory bool
	// WithMarkers lets work land that still has the markers of a sync's conflicts.
	WithMarkers bool
	Method      Method
	// Subject is the message of a commit for which the agent wrote none. Message, if it is set, replaces that of a merge or a squash.
	Subject, Message string
}

// ConflictError means that the work and the branch have changed the same lines.
type ConflictError struct{ Paths []string }

func (e *ConflictError) Error() string {
	return "the work conflicts with your branch in " + run.ListPaths(e.Paths)
}

// Landing is a landing that has been worked out in full, and has touched no file and no ref yet.
type Landing struct {
	// Branch is the checkout's branch, or "HEAD" if it is on none.
	Branch string

	root, gitDir string
	repo         rebase.Repo
	request      LandRequest
	// start is the commit at which the branch stands, and known are the commits of the work's history that count as being on it.
	start   string
	known   []string
	commits []plannedCommit
}

// plannedCommit is a commit that a landing will make.
type plannedCommit struct {
	tree, message string
	// author and date are those of the agent's commit that this one repeats. merged is the second parent of a merge.
	author, date, merged string
}

// Empty reports whether the branch has all of the work already.
func (l *Landing) Empty() bool { return len(l.commits) == 0 }

// PlanLanding stores the work's objects in the checkout, and works out the commits that put it on the current branch.
// If the work conflicts with the branch, the error is a *ConflictError.
func (c Checkout) PlanLanding(ctx context.Context, request LandRequest) (*Landing, error) {
	if c.Bare {
		return nil, run.Invalidf("%s has no working tree: land in a checkout, or use `dispatch fetch`", c.Root)
	}
	l, err := c.newLanding(ctx)
	if err != nil {
		return nil, err
	}
	if _, err := l.recoverEarlier(ctx); err != nil {
		return nil, err
	}
	if marked := request.Work.Conflicts; len(marked) > 0 && !request.WithMarkers {
		return nil, run.Invalidf("the work has unresolved conflicts in %s: sync its space again, which has the agent resolve them", run.ListPaths(marked))
	}
	l.request = request
	if err := l.findStart(ctx); err != nil {
		return nil, err
	}
	work := request.Work
	bundled := work
	if request.WholeHistory {
		bundled.Base = ""
	}
	tips, err := unbundle(ctx, l.repo.Git, c.Root, request.Bundle, bundled)
	if err != nil {
		return nil, err
	}
	if tips[BundleHeadRef] != work.Head {
		return nil, run.Invalidf("the bundle does not hold this run's work on %s: try again", work.Name)
	}
	if l.known, err = l.repo.Known(ctx, l.start, work); err != nil {
		return nil, err
	}
	ours, err := l.repo.Graft(ctx, l.start, l.known...)
	if err != nil {
		return nil, err
	}
	merged, err := l.repo.Merge(ctx, ours, work.Head)
	if err != nil {
		return nil, err
	}
	if !merged.Clean() {
		return nil, &ConflictError{Paths: merged.Conflicts}
	}
	tree := merged.Tree
	startTree, err := l.repo.Output(ctx, "rev-parse", l.start+"^{tree}")
	if err != nil || tree == startTree {
		return l, err
	}
	if err := l.planCommits(ctx, startTree, tree); err != nil {
		return nil, err
	}
	return l, l.refuseOverlap(ctx)
}

func (c Checkout) newLanding(ctx context.Context) (*Landing, error) {
	repo := git.User(c.Root)
	gitDir, err := repo.Output(ctx, "rev-parse", "--absolute-git-dir")
	return &Landing{root: c.Root, gitDir: gitDir, repo: rebase.Repo{Git: repo}}, err
}

// findStart reads the branch, and refuses one in the middle of another operation.
func (l *Landing) findStart(ctx context.Context) (err error) {
	if l.start, err = l.repo.Commit(ctx, "HEAD"); err != nil {
		return err
	}
	if l.start == "" || l.request.Work.Base == "" {
		return run.Invalidf("the branch or the work starts from no commit: take the work with `dispatch fetch`")
	}
	if l.Branch, err = (Checkout{Root: l.root}).Branch(ctx); err != nil {
		return err
	}
	for _, marker := range git.OperationMarkers {
		if exists(l.gitPath(marker)) {
			return run.Invalidf("%s is in the middle of a merge, a rebase or the like: finish or abort that first (`git status` says how)", l.root)
		}
	}
	return nil
}

// planCommits fills in l.commits, of which the last has the given tree.
func (l *Landing) planCommits(ctx context.Context, startTree, tree string) error {
	commits, err := l.repo.Commits(ctx, l.request.Work.Head, l.known)
	if err != nil {
		return err
	}
	if len(commits) == 0 {
		return run.Invalidf("the work has no commit that your branch lacks: take it with `dispatch fetch`")
	}
	if l.request.Method == Rebase {
		return l.planRebase(ctx, commits, startTree, tree)
	}
	tip := commits[len(commits)-1]
	written := slices.DeleteFunc(slices.Clone(commits), rebase.Commit.BySave)
	merges := l.request.Method == Merge && len(written) > 0
	planned := plannedCommit{tree: tree, message: cmp.Or(l.request.Message, l.describe(written, merges))}
	if merges {
		if planned.merged, err = l.mergeParent(ctx, tip); err != nil {
			return err
		}
	}
	if planned.message, err = l.addTrailers(ctx, planned.message, "Co-Authored-By: "+signature(tip.Author), l.workTrailer()); err != nil {
		return err
	}
	l.commits = []plannedCommit{planned}
	return nil
}

// describe returns the message of one commit that stands for all that the agent wrote.
func (l *Landing) describe(written []rebase.Commit, merges bool) string {
	switch {
	case merges:
		return "Merge: " + l.request.Subject
	case len(written) == 1:
		return written[0].Message
	}
	message := l.request.Subject + "\n"
	for _, commit := range written {
		message += "\n- " + commit.Subject()
	}
	return message
}

// mergeParent returns the second parent of the merge. That is the work's tip, under the task's name if a save made it.
func (l *Landing) mergeParent(ctx context.Context, tip rebase.Commit) (string, error) {
	work := l.request.Work
	for _, commit := range append([]string{work.Base}, work.Upstream...) {
		onBranch, err := l.repo.IsAncestor(ctx, commit, l.start)
		if err != nil {
			return "", err
		}
		if !onBranch {
			return "", run.Invalidf("the work builds on commit %.12s, which %s lacks, and a merge would bring that too: "+
				"take only the run's own changes with --rebase or --squash", commit, l.Branch)
		}
	}
	if !tip.BySave() {
		return tip.ID, nil
	}
	return l.repo.As(tip.Author.Name, tip.Author.Email).Output(ctx, "commit-tree", "--no-gpg-sign", "-m", l.request.Subject, "-p", tip.Parent, tip.ID+"^{tree}")
}

// planRebase picks each commit onto the one before, in memory. Those that change nothing are dropped.
func (l *Landing) planRebase(ctx context.Context, commits []rebase.Commit, tree, wanted string) error {
	unfit := run.Invalidf("the agent's commits do not apply one by one, though their sum does: land it with --squash")
	for _, commit := range commits {
		if commit.Parent == "" {
			return unfit
		}
		picked, err := l.repo.Pick(ctx, tree, commit)
		if err != nil {
			return err
		}
		if !picked.Clean() {
			return unfit
		}
		if picked.Tree == tree {
			continue
		}
		tree = picked.Tree
		planned := plannedCommit{tree: tree, message: commit.Message, author: signature(commit.Author), date: commit.Date}
		if commit.BySave() {
			planned.message = l.request.Subject
		}
		l.commits = append(l.commits, planned)
	}
	if tree != wanted {
		return unfit
	}
	last := &l.commits[len(l.commits)-1]
	message, err := l.addTrailers(ctx, last.message, l.workTrailer())
	last.message = message
	return err
}

func (l *Landing) workTrailer() string { return rebase.WorkTrailer + ": " + l.request.Work.Head }

func (l *Landing) addTrailers(ctx context.Context, message string, trailers ...string) (string, error) {
	args := []string{"interpret-trailers", "--no-divider", "--if-exists", "addIfDifferent"}
	for _, trailer := range trailers {
		args = append(args, "--trailer", trailer)
	}
	var out strings.Builder
	err := l.repo.Stream(ctx, strings.NewReader(strings.TrimSpace(message)+"\n"), &out, args...)
	return out.String(), err
}

// signature returns an author as git writes one.
func signature(author run.GitIdentity) string { return author.Name + " <" + author.Email + ">" }
