package source

import (
	"cmp"
	"context"
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/git"
)

// Locate finds the repo that holds dir. It leaves Commit and Branch empty.
func Locate(ctx context.Context, dir string) (Start, error) {
	repo, err := git.Locate(ctx, dir)
	if err != nil {
		return Start{}, err
	}
	return Start{Format: repo.Format, Checkout: repo.Checkout, Location: repo.Location, gitDir: repo.GitDir, commonDir: repo.CommonDir}, nil
}

// resolveLocal completes what Locate found.
func resolveLocal(ctx context.Context, src run.Source, start Start) (_ Start, err error) {
	repo := git.User(start.Location)
	ref := src.Ref
	switch {
	case ref == "" && start.Checkout && !src.IncludeChanges:
		if ref, err = defaultBranch(ctx, repo); err != nil {
			return Start{}, err
		}
	case ref == "":
		ref = "HEAD"
	}
	if start.Commit, start.Branch, err = find(ctx, repo, ref); err != nil && git.Refusal(err) == nil {
		return Start{}, err
	}
	if src.Pin.Commit != "" && !src.IncludeChanges {
		if start.Commit, err = repo.Commit(ctx, src.Pin.Commit); err != nil || start.Commit == "" {
			return Start{}, cmp.Or(err, run.Invalidf("%s no longer has the commit %s: start a new space", src.Location, src.Pin.Commit))
		}
		if start.Branch = src.Pin.Branch; start.Branch != "" {
			if _, valid, err := repo.Ask(ctx, "check-ref-format", "refs/heads/"+start.Branch); !valid {
				return Start{}, cmp.Or(err, run.Invalidf("%q is not a branch name: leave out the pin", start.Branch))
			}
		}
	}
	if start.Commit == "" && start.Branch == "" {
		return Start{}, unknownRef(src)
	}
	if start.Commit == "" && !start.Checkout {
		if others, err := repo.Output(ctx, "for-each-ref", "--count=1", "refs/heads"); err != nil {
			return Start{}, err
		} else if others != "" {
			return Start{}, run.Invalidf("the default branch of %s does not exist: name a branch as the ref", src.Location)
		}
	}
	if src.IncludeChanges {
		if head, err := repo.Commit(ctx, "HEAD"); err != nil {
			return Start{}, err
		} else if head != start.Commit || !start.Checkout {
			return Start{}, run.Invalidf("uncommitted changes belong to a checkout's HEAD, which %q of %s is not: leave out the ref or --include-changes", ref, src.Location)
		}
	}
	if _, start.Partial, err = repo.Ask(ctx, "config", "--get-regexp", promisorSettings); err != nil {
		return Start{}, err
	}
	start.Default, err = localDefault(ctx, start)
	return start, err
}

// find resolves ref. As in `git switch`, a branch beats a tag of the same name, and a branch that
// only origin has counts as one.
func find(ctx context.Context, repo git.Git, ref string) (commit, branch string, err error) {
	if ref == "HEAD" {
		if commit, err = repo.Commit(ctx, ref); err != nil {
			return "", "", err
		}
		branch, err = repo.Branch(ctx)
		return commit, branch, err
	}
	name := strings.TrimPrefix(ref, "refs/heads/")
	if strings.ContainsAny(name, "~^:") || strings.Contains(name, "@{") {
		commit, err = repo.Commit(ctx, ref)
		return commit, "", err
	}
	for _, try := range []struct{ rev, branch string }{{"refs/heads/" + name, name}, {ref, ""}, {"refs/remotes/origin/" + name, name}} {
		if commit, err = repo.Commit(ctx, try.rev); commit != "" {
			return commit, try.branch, nil
		} else if err != nil {
			return "", "", err
		}
	}
	return "", "", nil
}

// localDefault finds the default branch. A checkout's record of its origin beats its own branch,
// since that is what a fetch in the tree goes on from.
func localDefault(ctx context.Context, start Start) (tip Tip, err error) {
	repo := git.User(start.Location)
	tip.Branch = "HEAD"
	if start.Checkout {
		tip.Branch, err = defaultBranch(ctx, repo)
	}
	if err == nil && tip.Branch == "HEAD" {
		tip.Branch, err = repo.Branch(ctx)
	}
	if err != nil || tip.Branch == "" {
		return Tip{}, err
	}
	places := []string{"refs/heads/"}
	if start.Checkout {
		places = []string{"refs/remotes/origin/", "refs/heads/"}
	}
	for _, place := range places {
		if tip.Commit, err = repo.Commit(ctx, place+tip.Branch); err != nil {
			return Tip{}, err
		}
		// A partial clone may lack the files of any other commit.
		if tip.Commit != "" && (!start.Partial || tip.Commit == start.Commit) {
			return tip, nil
		}
	}
	return Tip{}, nil
}

// defaultBranch names a checkout's default branch, which need not be the one that is checked out.
func defaultBranch(ctx context.Context, repo git.Git) (string, error) {
	origins, _, err := repo.Ask(ctx, "symbolic-ref", "--quiet", "refs/remotes/origin/HEAD")
	if err != nil {
		return "", err
	}
	if name, ok := strings.CutPrefix(origins, "refs/remotes/origin/"); ok {
		if commit, _, err := find(ctx, repo, name); commit != "" || err != nil {
			return name, err
		}
	}
	configured, _, err := repo.Ask(ctx, "config", "init.defaultBranch")
	if err != nil {
		return "", err
	}
	for _, name := range []string{configured, "main", "master"} {
		if commit, err := repo.Commit(ctx, "refs/heads/"+name); commit != "" || err != nil {
			return name, err
		}
	}
	return "HEAD", nil
}
