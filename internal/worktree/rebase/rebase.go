package rebase

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
)

const (
	// maxCommits and maxConflicts bound one repo's rebase.
	maxCommits   = 1000
	maxConflicts = 500

	// The names of the two sides in the markers of a conflict.
	baseSide = "new-base"
	workSide = "your-work"

	// MarkerPattern is an extended regular expression for the first and the last marker of a conflict that Rebase has left.
	MarkerPattern = "^(<{7,} " + baseSide + "|>{7,} " + workSide + ")"
)

// Job describes a repo's work, and where it is to go.
type Job struct {
	// Onto is the new base.
	Onto string
	// Work is the last save as the user gets it, which is what earlier landings refer to.
	Work run.Work
	// Commit is the agent's last commit, if it has one. Head is that, or a commit on top with the uncommitted work.
	Commit, Head string
}

// Result is rebased work.
type Result struct {
	// Commit is the last of the commits that were made again, or the new base if there is none.
	Commit string
	// Merged has all of the work on the new base. Where it differs from Commit, that is uncommitted.
	Merged
	// Uncommitted lists the agent's last commits, if they conflict and so could not be made again.
	Uncommitted []Commit
}

// rebaser is one call of Rebase.
type rebaser struct {
	Repo
	Job
	// landed has the commits of the work's history that the new base has been given already.
	landed []string
}

// Rebase moves work onto a new base. The repo must be a throwaway one, since Rebase makes two branches in it.
//
// Unlike `git rebase` it never stops halfway. The files are merged once, as a whole, so the result always has all of the work and
// each conflict comes up once. The commits are then made again, as far as they apply.
func (r Repo) Rebase(ctx context.Context, job Job) (Result, error) {
	known, err := r.Known(ctx, job.Onto, job.Work)
	if err != nil {
		return Result{}, err
	}
	commits, err := r.Commits(ctx, job.Commit, known)
	if err != nil {
		return Result{}, err
	}
	if len(commits) > maxCommits {
		return Result{}, run.Invalidf("the work on %s has %d commits, which is over the limit of %d: have the agent squash them", job.Work.Name, len(commits), maxCommits)
	}
	b := rebaser{Repo: r, Job: job}
	if err := b.prepare(ctx, known); err != nil {
		return Result{}, err
	}
	result := Result{Commit: job.Onto}
	if result.Merged, err = b.mergeAll(ctx, job.Head); err != nil {
		return Result{}, err
	}
	if len(result.Conflicts) > maxConflicts {
		return Result{}, run.Invalidf("the work on %s conflicts with the new base in %d files, which is over the limit of %d: check that it is the right branch",
			job.Work.Name, len(result.Conflicts), maxConflicts)
	}
	return result, b.replay(ctx, commits, &result)
}

// prepare makes the branch that stands for the new base in each merge, and finds what has been landed.
func (b *rebaser) prepare(ctx context.Context, known []string) error {
	if err := b.graftAs(ctx, baseSide, b.Onto, known...); err != nil {
		return err
	}
	shared, _, err := b.Ask(ctx, "merge-base", "--all", baseSide, b.Work.Head)
	if err != nil {
		return fmt.Errorf("find what the new base has of the work: %w", err)
	}
	b.landed = slices.DeleteFunc(strings.Fields(shared), func(commit string) bool { return slices.Contains(b.Work.Upstream, commit) })
	return nil
}

func (b *rebaser) graftAs(ctx context.Context, branch, treeish string, parents ...string) error {
	commit, err := b.Graft(ctx, treeish, parents...)
	if err != nil {
		return err
	}
	return b.Run(ctx, "update-ref", "refs/heads/"+branch, commit)
}

// mergeAll merges the sum of the work up to a commit into the new base. What has been landed is given to the commit as further parents,
// because uncommitted work that was landed is in none of the agent's own commits.
func (b *rebaser) mergeAll(ctx context.Context, commit string) (Merged, error) {
	if err := b.graftAs(ctx, workSide, commit, append([]string{commit, b.Work.Base}, b.landed...)...); err != nil {
		return Merged{}, err
	}
	return b.Merge(ctx, baseSide, workSide)
}

// replay makes the commits again on top of result.Commit, and drops those that change nothing there.
// One that conflicts waits in result.Uncommitted, and becomes part of the first later one with which the conflict is gone.
func (b *rebaser) replay(ctx context.Context, commits []Commit, result *Result) error {
	tree, err := b.Output(ctx, "rev-parse", "--verify", b.Onto+"^{tree}")
	if err != nil {
		return err
	}
	for _, commit := range commits {
		merged, err := b.apply(ctx, tree, commit, len(result.Uncommitted) > 0)
		if err != nil {
			return fmt.Errorf("apply commit %.12s: %w", commit.ID, err)
		}
		result.Uncommitted = append(result.Uncommitted, commit)
		if !merged.Clean() {
			continue
		}
		if merged.Tree != tree {
			if result.Commit, err = b.commitAgain(ctx, merged.Tree, result.Commit, result.Uncommitted); err != nil {
				return fmt.Errorf("make commit %.12s again: %w", commit.ID, err)
			}
		}
		tree = merged.Tree
		result.Uncommitted = nil
	}
	return nil
}

// apply returns the files that a commit has on the new base. tree has those of the last commit that was made again.
func (b *rebaser) apply(ctx context.Context, tree string, commit Commit, othersWait bool) (Merged, error) {
	if othersWait || commit.IsMerge || commit.Parent == "" {
		return b.mergeAll(ctx, commit.ID)
	}
	picked, err := b.Pick(ctx, tree, commit)
	if err != nil {
		return Merged{}, err
	}
	if picked.Clean() {
		return picked, nil
	}
	// The commit may only build on uncommitted work that has been landed since.
	return b.mergeAll(ctx, commit.ID)
}

// commitAgain makes one commit with the messages of some others, and with the author and the date of the last.
func (b *rebaser) commitAgain(ctx context.Context, tree, parent string, commits []Commit) (string, error) {
	var messages []string
	for _, commit := range commits {
		messages = append(messages, commit.Message)
	}
	last := commits[len(commits)-1]
	var id strings.Builder
	err := b.As(last.Author.Name, last.Author.Email).With("GIT_AUTHOR_DATE="+last.Date).
		Stream(ctx, strings.NewReader(strings.Join(messages, "\n\n")+"\n"), &id, "commit-tree", "-p", parent, tree)
	return strings.TrimSpace(id.String()), err
}
