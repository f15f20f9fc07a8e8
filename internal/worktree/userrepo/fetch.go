package userrepo

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/git"
	"github.com/dispatch/dispatch/internal/worktree/source"
)

// Fetch adds the work in a bundle to the user's repo. It makes work.Head the branch, each of work.Others the branch
// "BRANCH-NAME", and each of work.Tags the tag "BRANCH-NAME". It returns the names, those of tags with the prefix "tags/".
//
// It makes all of these refs or none, and touches no other ref, no file and not the index.
// A branch that already exists only ever moves forward.
func Fetch(ctx context.Context, repoDir, bundleFile string, work run.Work, branch string) (refNames []string, err error) {
	if _, err := source.Locate(ctx, repoDir); err != nil {
		return nil, err
	}
	repo := git.User(repoDir)
	_, wellFormed, err := repo.Ask(ctx, "check-ref-format", "refs/heads/"+branch)
	if err != nil {
		return nil, fmt.Errorf("check the branch's name: %w", err)
	}
	if !wellFormed || branch == "HEAD" || strings.HasPrefix(branch, "-") {
		return nil, run.Invalidf("%q is not a valid branch name: choose another", branch)
	}
	tips, err := unbundle(ctx, repo, repoDir, bundleFile, work)
	if err != nil {
		return nil, err
	}

	// All updates go to one `git update-ref --stdin`, which applies them as a transaction.
	var updates strings.Builder
	for _, other := range append([]string{""}, work.Others...) {
		name, id := branch, tips[BundleHeadRef]
		if other != "" {
			name, id = branch+"-"+other, tips[BundleOthersPrefix+other]
		}
		if id == "" || tips[BundleHeadRef] != work.Head {
			return nil, run.Invalidf("the bundle does not hold this run's work on %s: download it again", work.Name)
		}
		update, err := planBranch(ctx, repo, name, id)
		if err != nil {
			return nil, err
		}
		updates.WriteString(update)
		refNames = append(refNames, name)
	}
	for _, tag := range slices.Sorted(maps.Keys(work.Tags)) {
		id := tips[BundleTagsPrefix+tag]
		if id == "" {
			return nil, run.Invalidf("the bundle does not hold this run's tag %s: download it again", tag)
		}
		name, update, err := planTag(ctx, repo, branch+"-"+tag, id)
		if err != nil {
			return nil, err
		}
		updates.WriteString(update)
		refNames = append(refNames, "tags/"+name)
	}
	err = repo.Stream(ctx, strings.NewReader(updates.String()), nil, "update-ref", "--no-deref", "-m", "dispatch fetch", "--stdin")
	if refusal := git.Refusal(err); refusal != nil {
		return nil, run.Invalidf("cannot make the branch %s: choose another name (%s)", branch, refusal.Stderr)
	}
	if err != nil {
		return nil, fmt.Errorf("make the branch %s: %w", branch, err)
	}
	return refNames, nil
}

// planBranch returns the update-ref command that makes a branch contain the commit id, or "" if it already does.
func planBranch(ctx context.Context, repo git.Git, name, id string) (string, error) {
	ref := "refs/heads/" + name
	old, err := repo.Commit(ctx, ref)
	if err != nil {
		return "", fmt.Errorf("read the branch %s: %w", name, err)
	}
	if old != "" {
		mergeBase, _, err := repo.Ask(ctx, "merge-base", old, id)
		if err != nil {
			return "", fmt.Errorf("compare the work with the branch %s: %w", name, err)
		}
		if mergeBase == id {
			return "", nil
		}
		if mergeBase != old {
			return "", run.Invalidf("the branch %s has commits that this work lacks: choose another name, or delete the branch", name)
		}
	}
	worktrees, err := repo.Output(ctx, "worktree", "list", "--porcelain")
	if err != nil {
		return "", fmt.Errorf("list the checked-out branches: %w", err)
	}
	if strings.Contains(worktrees+"\n", "\nbranch "+ref+"\n") {
		return "", run.Invalidf("the branch %s is checked out: choose another name, or switch to another branch", name)
	}
	if old == "" {
		return fmt.Sprintf("create %s %s\n", ref, id), nil
	}
	return fmt.Sprintf("update %s %s %s\n", ref, id, old), nil
}

// planTag returns the name under which a tag is fetched, and the update-ref command if one is needed. A tag in the
// user's repo is never moved. If the agent has moved it since an earlier fetch, the new one has its id added to its name.
func planTag(ctx context.Context, repo git.Git, wanted, id string) (name, update string, err error) {
	for _, name = range []string{wanted, fmt.Sprintf("%s-%.8s", wanted, id)} {
		old, taken, err := repo.Ask(ctx, "rev-parse", "--quiet", "--verify", "refs/tags/"+name)
		if err != nil {
			return "", "", fmt.Errorf("read the tag %s: %w", name, err)
		}
		if old == id {
			return name, "", nil
		}
		if !taken {
			break
		}
	}
	return name, fmt.Sprintf("create refs/tags/%s %s\n", name, id), nil
}
