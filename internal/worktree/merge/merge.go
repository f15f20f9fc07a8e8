// Package merge merges the saved work of other runs into a tree, and describes the outcome in sentences for an agent.
package merge

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"strings"

	"github.com/dispatch/dispatch/internal/platform/git"
)

// maxListed keeps a merge with very many conflicts from filling the prompt.
const maxListed = 50

// Head is one run's work on a repo.
type Head struct {
	Run string
	// Label says what Commit is, if it is not the work of a run.
	Label  string
	Commit string
	// Known are commits that both Store and the tree have.
	Known []string
	Store git.Git
	// LFS is the commit in Store that holds the work's Git LFS objects, or empty.
	LFS string
}

func (h Head) label() string { return cmp.Or(h.Label, "the work of run "+h.Run) }

func (h Head) branch() string { return "dependency-" + h.Commit[:12] }

// All merges heads, in order, into the tree called name. It stops at the first merge that needs the agent's help. That head
// and the rest become branches, which also gets them saved with the tree.
func All(ctx context.Context, tree git.Git, name string, heads []Head) (report []string, err error) {
	stopped := false
	for _, h := range heads {
		if err := h.Store.Transfer(ctx, tree, []string{h.Commit}, h.Known); err != nil {
			return nil, fmt.Errorf("copy %s: %w", h.label(), err)
		}
		outcome := fmt.Sprintf("is still to merge: after the above, run `git merge %s`.", h.branch())
		if !stopped {
			if outcome, stopped, err = h.merge(ctx, tree); err != nil {
				return nil, err
			}
		}
		if stopped {
			if err := tree.Run(ctx, "update-ref", "refs/heads/"+h.branch(), h.Commit); err != nil {
				return nil, err
			}
		}
		report = append(report, fmt.Sprintf("In %q, %s %s", name, h.label(), outcome))
	}
	return report, nil
}

// obstructed matches git's messages for a merge that uncommitted changes are in the way of.
var obstructed = regexp.MustCompile(`would be (overwritten|removed)|would lose untracked|not concluded|unmerged files`)

// merge merges one head. It returns the end of a sentence about the outcome, and whether the agent must take over.
func (h Head) merge(ctx context.Context, tree git.Git) (outcome string, stopped bool, err error) {
	err = tree.Run(ctx, "-c", "maintenance.auto=false", "merge", "--quiet", "--ff", "--no-edit", "--no-gpg-sign",
		"--allow-unrelated-histories", "-m", "Merge "+h.label(), h.Commit)
	refusal := git.Refusal(err)
	switch {
	case refusal == nil:
		return "is merged.", false, err
	case obstructed.MatchString(refusal.Stderr):
		return fmt.Sprintf("is still to merge, as uncommitted changes are in the way: commit them, then run `git merge %s`.", h.branch()), true, nil
	}
	files, err := tree.Records(ctx, "diff-files", "-z", "--name-only", "--diff-filter=U")
	if err != nil {
		return "", false, err
	}
	if len(files) == 0 {
		return "", false, refusal
	}
	return fmt.Sprintf("(branch %s) has conflicts in %s. That merge is in progress: resolve them, `git add` the files and run `git commit --no-edit`.",
		h.branch(), list(files)), true, nil
}

// list joins file names for a prompt. It quotes them, since agents chose them.
func list(files []string) string {
	var names []string
	for _, file := range files[:min(len(files), maxListed)] {
		names = append(names, fmt.Sprintf("%q", file))
	}
	if more := len(files) - maxListed; more > 0 {
		names = append(names, fmt.Sprintf("and %d more that `git status` lists", more))
	}
	return strings.Join(names, ", ")
}
