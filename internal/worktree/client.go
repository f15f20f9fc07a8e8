package worktree

import (
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/git"
	"github.com/dispatch/dispatch/internal/platform/priority"
	"github.com/dispatch/dispatch/internal/worktree/source"
)

// Checkout is a user's repo.
type Checkout struct {
	Root string
	Bare bool
}

// Inspect finds the repo that holds dir, in a time that does not depend on its size.
func Inspect(ctx context.Context, dir string) (Checkout, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return Checkout{}, err
	}
	start, err := source.Locate(ctx, dir)
	return Checkout{Root: start.Location, Bare: !start.Checkout}, err
}

// Dirty reports whether there are uncommitted changes, or untracked files that are not ignored.
// It looks at every file, at low priority, and changes nothing.
func (c Checkout) Dirty(ctx context.Context) (dirty bool, err error) {
	if c.Bare {
		return false, nil
	}
	err = priority.Low(ctx, func(ctx context.Context) error {
		changes, err := source.Changes(ctx, c.Root)
		dirty = len(changes) > 0
		return err
	})
	return dirty, err
}

// Has reports whether the repo has a commit.
func (c Checkout) Has(ctx context.Context, commit string) (bool, error) {
	found, err := git.User(c.Root).Commit(ctx, commit)
	return found != "", err
}

// CountUnseen counts the commits that tips reach and no local or remote branch does, apart from the branches in except.
func (c Checkout) CountUnseen(ctx context.Context, tips, except []string) (int, error) {
	if len(tips) == 0 {
		return 0, nil
	}
	args := slices.Concat([]string{"rev-list", "--count"}, tips, []string{"--not"})
	for _, branch := range except {
		args = append(args, "--exclude="+branch)
	}
	count, err := git.User(c.Root).Output(ctx, append(args, "--branches", "--remotes", "--")...)
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(count)
}

// Fetch adds a bundle's work to the user's repo: work.Head as branch, and each of work.Others as
// branch-NAME, and each of work.Tags as tags/branch-NAME. It returns those names, and makes all of them or none.
// It touches no other ref, no file and not the index. A branch that exists only ever moves forward.
func Fetch(ctx context.Context, repoDir, bundleFile string, work run.Work, branch string) (branches []string, err error) {
	if _, err := source.Locate(ctx, repoDir); err != nil {
		return nil, err
	}
	repo := git.User(repoDir)
	if _, valid, err := repo.Ask(ctx, "check-ref-format", "refs/heads/"+branch); err != nil {
		return nil, err
	} else if !valid || branch == "HEAD" || strings.HasPrefix(branch, "-") {
		return nil, run.Invalidf("%q is not a valid branch name: choose another", branch)
	}
	tips, err := unbundle(ctx, repo, repoDir, bundleFile, work)
	if err != nil {
		return nil, err
	}
	var updates strings.Builder
	for _, other := range append([]string{""}, work.Others...) {
		name, id := branch, tips[bundleHead]
		if other != "" {
			name, id = branch+"-"+other, tips[bundleOthers+other]
		}
		if id == "" || tips[bundleHead] != work.Head {
			return nil, run.Invalidf("the bundle does not hold this run's work on %s: download it again", work.Name)
		}
		update, err := planBranch(ctx, repo, name, id)
		if err != nil {
			return nil, err
		}
		updates.WriteString(update)
		branches = append(branches, name)
	}
	for _, tag := range slices.Sorted(maps.Keys(work.Tags)) {
		id := tips[bundleTags+tag]
		if id == "" {
			return nil, run.Invalidf("the bundle does not hold this run's tag %s: download it again", tag)
		}
		name, update, err := planTag(ctx, repo, branch+"-"+tag, id)
		if err != nil {
			return nil, err
		}
		updates.WriteString(update)
		branches = append(branches, "tags/"+name)
	}
	err = repo.Stream(ctx, strings.NewReader(updates.String()), nil, "update-ref", "--no-deref", "-m", "dispatch fetch", "--stdin")
	if refusal := git.Refusal(err); refusal != nil {
		return nil, run.Invalidf("cannot make the branch %s: choose another name (%s)", branch, refusal.Stderr)
	} else if err != nil {
		return nil, err
	}
	return branches, nil
}

// unbundle stores a bundle's objects and returns its tips by ref.
func unbundle(ctx context.Context, repo git.Git, repoDir, bundleFile string, work run.Work) (map[string]string, error) {
	if work.Base != "" {
		if base, err := repo.Commit(ctx, work.Base); err != nil {
			return nil, err
		} else if base == "" {
			return nil, run.Invalidf("%s lacks commit %.12s, on which the work is based: run this in a clone of %s after `git fetch`, "+
				"or add --history to bring that commit too", repoDir, work.Base, work.Location)
		}
	}
	bundleFile, err := filepath.Abs(bundleFile)
	if err != nil {
		return nil, err
	}
	out, err := unbundleObjects(ctx, repo, repoDir, bundleFile, work.Base)
	tips := map[string]string{}
	for line := range strings.SplitSeq(out, "\n") {
		id, ref, _ := strings.Cut(line, " ")
		tips[ref] = id
	}
	if err != nil {
		return tips, err
	}
	// The history of a shallow source breaks off, and git takes a branch that leads to a missing commit for damage.
	err = repo.Run(ctx, slices.Concat([]string{"rev-list", "--quiet"}, slices.Collect(maps.Values(tips)), []string{"--not", "--all", "--"})...)
	if git.Refusal(err) != nil {
		return nil, run.Invalidf("the work began in a shallow clone, and %s lacks the history before it: fetch into a full clone (`git fetch --unshallow`), "+
			"or take the patch from `dispatch diff`", repoDir)
	}
	return tips, err
}

// planTag returns the name under which a tag is fetched, and the update-ref command if one is needed.
// A tag never moves, so one that the agent has moved since an earlier fetch gets its id added to its name.
func planTag(ctx context.Context, repo git.Git, wanted, id string) (name, update string, err error) {
	for _, name = range []string{wanted, fmt.Sprintf("%s-%.8s", wanted, id)} {
		old, taken, err := repo.Ask(ctx, "rev-parse", "--quiet", "--verify", "refs/tags/"+name)
		if err != nil || old == id {
			return name, "", err
		}
		if !taken {
			break
		}
	}
	return name, fmt.Sprintf("create refs/tags/%s %s\n", name, id), nil
}

// planBranch returns the update-ref command, if any is needed, that makes a branch contain id.
func planBranch(ctx context.Context, repo git.Git, name, id string) (string, error) {
	ref := "refs/heads/" + name
	old, err := repo.Commit(ctx, ref)
	if err != nil {
		return "", err
	}
	if old != "" {
		switch shared, _, err := repo.Ask(ctx, "merge-base", old, id); {
		case err != nil || shared == id:
			return "", err
		case shared != old:
			return "", run.Invalidf("the branch %s has commits that this work lacks: choose another name, or delete the branch", name)
		}
	}
	worktrees, err := repo.Output(ctx, "worktree", "list", "--porcelain")
	if err != nil {
		return "", err
	}
	if strings.Contains(worktrees+"\n", "\nbranch "+ref+"\n") {
		return "", run.Invalidf("the branch %s is checked out: choose another name, or switch to another branch", name)
	}
	if old == "" {
		return fmt.Sprintf("create %s %s\n", ref, id), nil
	}
	return fmt.Sprintf("update %s %s %s\n", ref, id, old), nil
}
