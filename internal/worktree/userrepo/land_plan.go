package userrepo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/git"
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

// workTrailer is in each commit that ends a landing, with the head of the work that was landed.
// So a later landing from the same space takes only what is new, even after a squash or a rebase.
const workTrailer = "Dispatch-Work"

// LandRequest describes the work to land.
type LandRequest struct {
	// Bundle is the file that holds Work.
	Bundle string
	Work   run.Work
	// WholeHistory is set if the bundle also holds the commit that the work is based on.
	WholeHistory bool
	Method       Method
	// Subject is the message of a commit for which the agent wrote none. Message, if it is set, replaces that of a merge or a squash.
	Subject, Message string
}

// ConflictError means that the work and the branch have changed the same lines.
type ConflictError struct{ Paths []string }

func (e *ConflictError) Error() string {
	return "the work conflicts with your branch in " + listPaths(e.Paths)
}

// Landing is a landing that has been worked out in full, and has touched no file and no ref yet.
type Landing struct {
	// Branch is the checkout's branch, or "HEAD" if it is on none.
	Branch string

	root    string
	repo    git.Git
	request LandRequest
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
	l := &Landing{root: c.Root, repo: git.User(c.Root), request: request}
	if c.Bare {
		return nil, run.Invalidf("%s has no working tree: land in a checkout, or use `dispatch fetch`", c.Root)
	}
	if err := l.findStart(ctx); err != nil {
		return nil, err
	}
	work := request.Work
	bundled := work
	if request.WholeHistory {
		bundled.Base = ""
	}
	tips, err := unbundle(ctx, l.repo, c.Root, request.Bundle, bundled)
	if err != nil {
		return nil, err
	}
	if tips[BundleHeadRef] != work.Head {
		return nil, run.Invalidf("the bundle does not hold this run's work on %s: try again", work.Name)
	}
	if err := l.findKnown(ctx); err != nil {
		return nil, fmt.Errorf("look for earlier landings: %w", err)
	}
	ours, err := l.scratchCommit(ctx, l.start, l.known...)
	if err != nil {
		return nil, err
	}
	tree, err := l.mergeTrees(ctx, ours, work.Head)
	if err != nil {
		return nil, err
	}
	startTree, err := l.repo.Output(ctx, "rev-parse", l.start+"^{tree}")
	if err != nil || tree == startTree {
		return l, err
	}
	if err := l.planCommits(ctx, startTree, tree); err != nil {
		return nil, err
	}
	return l, l.refuseOverlap(ctx)
}

// findStart reads the branch, and refuses one in the middle of another operation.
func (l *Landing) findStart(ctx context.Context) (err error) {
	if l.start, err = l.repo.Commit(ctx, "HEAD"); err != nil {
		return err
	}
	if l.start == "" || l.request.Work.Base == "" {
		return run.Invalidf("the branch or the work starts from no commit: take the work with `dispatch fetch`")
	}
	branch, err := l.repo.Branch(ctx)
	if err != nil {
		return err
	}
	l.Branch = cmp.Or(branch, "HEAD")
	for _, marker := range []string{"MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply"} {
		path, err := l.gitPath(ctx, marker)
		if err != nil {
			return err
		}
		if exists(path) {
			return run.Invalidf("%s is in the middle of a merge, a rebase or the like: finish or abort that first (`git status` says how)", l.root)
		}
	}
	return nil
}

// findKnown fills in l.known: where the work began, what it took from its origin, and what has been landed of it.
func (l *Landing) findKnown(ctx context.Context) error {
	work := l.request.Work
	trailers, err := l.repo.Output(ctx, "log", "--no-show-signature", "--format=%(trailers:key="+workTrailer+",valueonly)", l.start, "^"+work.Base, "--")
	if err != nil {
		return err
	}
	history, err := l.repo.Output(ctx, "rev-list", work.Head, "^"+work.Base, "--")
	if err != nil {
		return err
	}
	named := map[string]bool{}
	for _, commit := range slices.Concat(strings.Fields(trailers), work.Upstream) {
		named[commit] = true
	}
	l.known = []string{l.start, work.Base}
	for commit := range strings.FieldsSeq(history) {
		if named[commit] {
			l.known = append(l.known, commit)
		}
	}
	return nil
}

// scratchCommit makes a commit that no ref will lead to. Its parents choose the base of a merge.
func (l *Landing) scratchCommit(ctx context.Context, treeish string, parents ...string) (string, error) {
	args := []string{"commit-tree", "--no-gpg-sign", "-m", "scratch", treeish + "^{tree}"}
	for _, parent := range parents {
		args = append(args, "-p", parent)
	}
	return l.repo.As("", "").Output(ctx, args...)
}

// mergeTrees merges two commits in memory, and returns the tree.
func (l *Landing) mergeTrees(ctx context.Context, ours, theirs string) (string, error) {
	records, err := l.repo.Records(ctx, "merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", ours, theirs)
	if refusal := git.Refusal(err); refusal != nil && refusal.Code == 1 && len(records) > 0 {
		return "", &ConflictError{Paths: records[1:]}
	}
	if err != nil {
		return "", fmt.Errorf("merge the work, which needs git 2.38 or later: %w", err)
	}
	return records[0], nil
}

// workCommit is one of the commits on the agent's own line of history.
type workCommit struct{ id, parent, author, date, message string }

// bySave reports whether a save made the commit, and not the agent.
func (c workCommit) bySave() bool { return strings.HasPrefix(c.message, run.UncommittedSubject) }

// newCommits lists the work's commits that the branch lacks, the oldest first.
func (l *Landing) newCommits(ctx context.Context) ([]workCommit, error) {
	args := []string{"log", "-z", "--no-show-signature", "--reverse", "--first-parent", "--format=%H%n%P%n%an <%ae>%n%aI%n%B", l.request.Work.Head, "--not"}
	records, err := l.repo.Records(ctx, slices.Concat(args, l.known, []string{"--"})...)
	if err != nil {
		return nil, fmt.Errorf("list the work's commits: %w", err)
	}
	var commits []workCommit
	for _, record := range records {
		lines := strings.SplitN(record, "\n", 5)
		if len(lines) < 5 {
			return nil, fmt.Errorf("git described a commit as %q", record)
		}
		parent, _, _ := strings.Cut(lines[1], " ")
		commits = append(commits, workCommit{id: lines[0], parent: parent, author: lines[2], date: lines[3], message: strings.TrimSpace(lines[4])})
	}
	if len(commits) == 0 {
		return nil, run.Invalidf("the work has no commit that your branch lacks: take it with `dispatch fetch`")
	}
	return commits, nil
}

// planCommits fills in l.commits, of which the last has the given tree.
func (l *Landing) planCommits(ctx context.Context, startTree, tree string) error {
	commits, err := l.newCommits(ctx)
	if err != nil {
		return err
	}
	if l.request.Method == Rebase {
		return l.planRebase(ctx, commits, startTree, tree)
	}
	tip := commits[len(commits)-1]
	written := slices.DeleteFunc(slices.Clone(commits), workCommit.bySave)
	merges := l.request.Method == Merge && len(written) > 0
	planned := plannedCommit{tree: tree, message: cmp.Or(l.request.Message, l.describe(written, merges))}
	if merges {
		if planned.merged, err = l.mergeParent(ctx, tip); err != nil {
			return err
		}
	}
	if planned.message, err = l.addTrailers(ctx, planned.message, "Co-Authored-By: "+tip.author, l.workTrailer()); err != nil {
		return err
	}
	l.commits = []plannedCommit{planned}
	return nil
}

// describe returns the message of one commit that stands for all that the agent wrote.
func (l *Landing) describe(written []workCommit, merges bool) string {
	switch {
	case merges:
		return "Merge: " + l.request.Subject
	case len(written) == 1:
		return written[0].message
	}
	message := l.request.Subject + "\n"
	for _, commit := range written {
		subject, _, _ := strings.Cut(commit.message, "\n")
		message += "\n- " + subject
	}
	return message
}

// mergeParent returns the second parent of the merge. That is the work's tip, under the task's name if a save made it.
func (l *Landing) mergeParent(ctx context.Context, tip workCommit) (string, error) {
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
	if !tip.bySave() {
		return tip.id, nil
	}
	name, email, _ := strings.Cut(strings.TrimSuffix(tip.author, ">"), " <")
	return l.repo.As(name, email).Output(ctx, "commit-tree", "--no-gpg-sign", "-m", l.request.Subject, "-p", tip.parent, tip.id+"^{tree}")
}

// planRebase picks each commit onto the one before, in memory. Those that change nothing are dropped.
func (l *Landing) planRebase(ctx context.Context, commits []workCommit, tree, wanted string) error {
	unfit := run.Invalidf("the agent's commits do not apply one by one, though their sum does: land it with --squash")
	for _, commit := range commits {
		if commit.parent == "" {
			return unfit
		}
		ours, err := l.scratchCommit(ctx, tree, commit.parent)
		if err != nil {
			return err
		}
		picked, err := l.mergeTrees(ctx, ours, commit.id)
		if _, conflicts := errors.AsType[*ConflictError](err); conflicts {
			return unfit
		}
		if err != nil {
			return err
		}
		if picked == tree {
			continue
		}
		tree = picked
		planned := plannedCommit{tree: tree, message: commit.message, author: commit.author, date: commit.date}
		if commit.bySave() {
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

func (l *Landing) workTrailer() string { return workTrailer + ": " + l.request.Work.Head }

func (l *Landing) addTrailers(ctx context.Context, message string, trailers ...string) (string, error) {
	args := []string{"interpret-trailers", "--no-divider", "--if-exists", "addIfDifferent"}
	for _, trailer := range trailers {
		args = append(args, "--trailer", trailer)
	}
	var out strings.Builder
	err := l.repo.Stream(ctx, strings.NewReader(strings.TrimSpace(message)+"\n"), &out, args...)
	return out.String(), err
}

// listPaths names the first few of some paths.
func listPaths(paths []string) string {
	const most = 5
	if len(paths) <= most {
		return strings.Join(paths, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(paths[:most], ", "), len(paths)-most)
}
