// Package branch works out which commits put saved work on a branch that other people push to as well.
// The result always descends from the branch's present commit, so pushing it overwrites nothing.
//
// It needs no checkout, and the same input gives the same commits. So a push that is repeated finds that it has been made.
package branch

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/git"
)

// ErrConflict means that the work conflicts with what other people have pushed.
var ErrConflict = errors.New("the work conflicts with the branch")

// Work is a space's saved work, in a repo that also has the branch's commits.
type Work struct {
	Repo git.Git
	// Head has the saved files. Commit is the agent's own latest commit, which lacks what it left uncommitted.
	Head, Commit string
	// Subject is that of the commit for uncommitted work.
	Subject string
	// Offered is the branch's commit that the space was last given, and Pushed the last commit that was made from its work. Either may be empty.
	Offered, Pushed string
}

// AgentCommit returns the latest commit below a saved head that the agent made itself. unfiltered is that commit
// as the worktree has it, which is the answer unless the user's git filters have rewritten it.
func AgentCommit(ctx context.Context, repo git.Git, head, unfiltered string) (string, error) {
	kept, err := repo.IsAncestor(ctx, unfiltered, head)
	if err != nil || kept {
		return unfiltered, err
	}
	// Saves put their own commits on top, each with the agent's history as its first parent.
	return repo.Output(ctx, "rev-list", "--first-parent", "--max-count=1", "--invert-grep", "--fixed-strings",
		"--grep="+run.UncommittedSubject, "--grep="+run.SupersedingSubject, head, "--")
}

// Onto returns own, which has exactly the work's files, and head, which also has all that people have done to the branch.
// remote is the branch's commit, or empty for a new branch. With ErrConflict, own is still set.
func (w Work) Onto(ctx context.Context, remote string) (own, head string, err error) {
	included, err := w.included(ctx, remote)
	if err != nil {
		return "", "", err
	}
	if own, err = w.own(ctx, included); err != nil {
		return "", "", err
	}
	if remote == "" || remote == included {
		return own, own, nil
	}
	pushedBefore, err := w.Repo.IsAncestor(ctx, own, remote)
	if err != nil || pushedBefore {
		return own, remote, err
	}
	head, err = w.join(ctx, included, own, remote)
	return own, head, err
}

// Dropped returns the latest commit of the branch whose changes the work has, if people have since taken that off the branch.
// Otherwise it returns "". Such work must not be merged with the branch, which would bring the commit back.
func (w Work) Dropped(ctx context.Context, remote string) (string, error) {
	included, err := w.included(ctx, remote)
	if err != nil {
		return "", err
	}
	kept, err := w.Repo.IsAncestor(ctx, included, remote)
	if err != nil || kept {
		return "", err
	}
	return included, nil
}

// included returns the latest commit of the branch whose changes the work has, or "" if none is known.
func (w Work) included(ctx context.Context, remote string) (string, error) {
	included := ""
	if w.Pushed != "" {
		// After a forced push, the commit may be gone.
		var err error
		if included, err = w.Repo.Commit(ctx, w.Pushed); err != nil {
			return "", err
		}
	}
	offered, err := w.hasInHistory(ctx, w.Offered)
	if err != nil {
		return "", err
	}
	if offered {
		included = w.Offered
	}
	// If somebody has set the branch back, the work still has what they dropped, although remote is in its history.
	onlyGrew, err := w.Repo.IsAncestor(ctx, included, remote)
	if err != nil {
		return "", err
	}
	hasRemote, err := w.hasInHistory(ctx, remote)
	if hasRemote && (included == "" || onlyGrew) {
		return remote, err
	}
	return included, err
}

// hasInHistory reports whether the agent's own history has a commit, which the repo may lack.
func (w Work) hasInHistory(ctx context.Context, commit string) (bool, error) {
	if commit == "" {
		return false, nil
	}
	found, err := w.Repo.Commit(ctx, commit)
	if err != nil {
		return false, err
	}
	return w.Repo.IsAncestor(ctx, found, w.Commit)
}

// own returns a commit with the work's files, which descends from the agent's commits and from included.
func (w Work) own(ctx context.Context, included string) (string, error) {
	parents := []string{w.Commit}
	if included != "" {
		newest, err := w.Repo.Output(ctx, "merge-base", "--independent", included, w.Commit)
		if err != nil {
			return "", err
		}
		parents = strings.Fields(newest)
		if len(parents) > 1 { // The agent has rewritten commits that were pushed.
			parents = []string{included, w.Commit}
		}
	}
	tree, err := w.treeOf(ctx, w.Head)
	if err != nil {
		return "", err
	}
	return w.commitUnlessSame(ctx, tree, w.Subject, parents...)
}

// join applies what changed from included to own, to remote.
func (w Work) join(ctx context.Context, included, own, remote string) (string, error) {
	onlyGrew, err := w.Repo.IsAncestor(ctx, included, remote)
	if err != nil {
		return "", err
	}
	theirs, subject, parents := remote, "Merge the branch's new commits", []string{remote, own}
	if included != "" && !onlyGrew {
		// People have rewritten the branch, and the commits that they dropped must not come back. So the changes since
		// included become one new commit. A stand-in for remote makes git take included as the merge base.
		subject, parents = w.Subject, []string{remote}
		if theirs, err = w.commit(ctx, remote+"^{tree}", subject, included); err != nil {
			return "", err
		}
	}
	tree, clean, err := w.Repo.Ask(ctx, "merge-tree", "--write-tree", "--no-messages", theirs, own)
	if err != nil {
		return "", fmt.Errorf("merge the work with the branch, which needs git 2.38: %w", err)
	}
	if !clean {
		return "", ErrConflict
	}
	return w.commitUnlessSame(ctx, tree, subject, parents...)
}

func (w Work) treeOf(ctx context.Context, commit string) (string, error) {
	return w.Repo.Output(ctx, "rev-parse", "--verify", commit+"^{tree}")
}

// commitUnlessSame is commit, but returns the parent itself if there is only one and it has that tree.
func (w Work) commitUnlessSame(ctx context.Context, tree, subject string, parents ...string) (string, error) {
	parentTree, err := w.treeOf(ctx, parents[0])
	if err != nil {
		return "", err
	}
	if len(parents) == 1 && parentTree == tree {
		return parents[0], nil
	}
	return w.commit(ctx, tree, subject, parents...)
}

// commit makes a commit with the author, the date and the co-authors of the saved head.
func (w Work) commit(ctx context.Context, tree, subject string, parents ...string) (string, error) {
	out, err := w.Repo.Output(ctx, "show", "--no-patch", "--format=%an%x00%ae%x00%ct%x00%(trailers:key=Co-Authored-By)", w.Head, "--")
	if err != nil {
		return "", err
	}
	fields := slices.Concat(strings.SplitN(out, "\x00", 4), make([]string, 3))
	name, email, date, trailers := fields[0], fields[1], "@"+fields[2]+" +0000", strings.TrimSpace(fields[3])
	args := []string{"commit-tree", tree, "-m", strings.TrimSpace(subject + "\n\n" + trailers)}
	for _, parent := range parents {
		args = append(args, "-p", parent)
	}
	return w.Repo.As(name, email).With("GIT_AUTHOR_DATE="+date, "GIT_COMMITTER_DATE="+date).Output(ctx, args...)
}
