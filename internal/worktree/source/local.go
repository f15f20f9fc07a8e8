package source

import (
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

// resolveLocal fills in the commit, branch and default branch of a Start that Locate returned.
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
	// If git refuses the ref, the commit stays empty, and the ref is reported as unknown below.
	start.Commit, start.Branch, err = find(ctx, repo, ref)
	if err != nil && git.Refusal(err) == nil {
		return Start{}, err
	}
	if src.Pin.Commit != "" && !src.IncludeChanges {
		if start.Commit, err = resolvePin(ctx, repo, src); err != nil {
			return Start{}, err
		}
		start.Branch = src.Pin.Branch
	}
	if start.Commit == "" && start.Branch == "" {
		return Start{}, unknownRef(src)
	}
	// A bare repo may be empty. But if it has branches and HEAD names none of them, the user must choose one.
	if start.Commit == "" && !start.Checkout {
		anyBranch, err := repo.Output(ctx, "for-each-ref", "--count=1", "refs/heads")
		if err != nil {
			return Start{}, err
		}
		if anyBranch != "" {
			return Start{}, run.Invalidf("the default branch of %s does not exist: name a branch as the ref", src.Location)
		}
	}
	if src.IncludeChanges {
		head, err := repo.Commit(ctx, "HEAD")
		if err != nil {
			return Start{}, err
		}
		if head != start.Commit || !start.Checkout {
			return Start{}, run.Invalidf("uncommitted changes belong to a checkout's HEAD, which %q of %s is not: leave out the ref or --include-changes", ref, src.Location)
		}
	}
	if _, start.Partial, err = repo.Ask(ctx, "config", "--get-regexp", promisorSettings); err != nil {
		return Start{}, err
	}
	start.Default, err = localDefault(ctx, start)
	return start, err
}

// resolvePin checks that the repo still has a source's pinned commit and that the pinned branch's name is valid.
// It returns the commit.
func resolvePin(ctx context.Context, repo git.Git, src run.Source) (string, error) {
	commit, err := repo.Commit(ctx, src.Pin.Commit)
	if err != nil {
		return "", err
	}
	if commit == "" {
		return "", run.Invalidf("%s no longer has the commit %s: start a new space", src.Location, src.Pin.Commit)
	}
	if src.Pin.Branch == "" {
		return commit, nil
	}
	_, valid, err := repo.Ask(ctx, "check-ref-format", "refs/heads/"+src.Pin.Branch)
	if err != nil {
		return "", err
	}
	if !valid {
		return "", run.Invalidf("%q is not a branch name: leave out the pin", src.Pin.Branch)
	}
	return commit, nil
}

// find resolves ref to a commit, and to a branch if it names one. As in `git switch`, a branch wins over a tag of the same
// name, and a branch that only origin has counts too.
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
	candidates := []struct{ rev, branch string }{
		{"refs/heads/" + name, name},
		{ref, ""},
		{"refs/remotes/origin/" + name, name},
	}
	for _, candidate := range candidates {
		commit, err := repo.Commit(ctx, candidate.rev)
		if err != nil {
			return "", "", err
		}
		if commit != "" {
			return commit, candidate.branch, nil
		}
	}
	return "", "", nil
}

// localDefault returns the tip of a local repo's default branch. In a checkout it prefers origin's copy of that branch to
// the local one, since that is what a fetch in the tree continues from.
func localDefault(ctx context.Context, start Start) (tip Tip, err error) {
	repo := git.User(start.Location)
	tip.Branch = "HEAD"
	if start.Checkout {
		tip.Branch, err = defaultBranch(ctx, repo)
	}
	if err == nil && tip.Branch == "HEAD" {
		tip.Branch, err = repo.Branch(ctx)
	}
	if err != nil {
		return Tip{}, err
	}
	if tip.Branch == "" {
		return Tip{}, nil
	}
	places := []string{"refs/heads/"}
	if start.Checkout {
		places = []string{"refs/remotes/origin/", "refs/heads/"}
	}
	for _, place := range places {
		if tip.Commit, err = repo.Commit(ctx, place+tip.Branch); err != nil {
			return Tip{}, err
		}
		// A partial clone is only sure to have the files of the start commit.
		if tip.Commit != "" && (!start.Partial || tip.Commit == start.Commit) {
			return tip, nil
		}
	}
	return Tip{}, nil
}

// defaultBranch returns the name of a checkout's default branch, which need not be the one that is checked out. It returns
// "HEAD" if it finds none.
func defaultBranch(ctx context.Context, repo git.Git) (string, error) {
	origins, _, err := repo.Ask(ctx, "symbolic-ref", "--quiet", "refs/remotes/origin/HEAD")
	if err != nil {
		return "", err
	}
	if name, ok := strings.CutPrefix(origins, "refs/remotes/origin/"); ok {
		commit, _, err := find(ctx, repo, name)
		if err != nil {
			return "", err
		}
		if commit != "" {
			return name, nil
		}
	}
	configured, _, err := repo.Ask(ctx, "config", "init.defaultBranch")
	if err != nil {
		return "", err
	}
	for _, name := range []string{configured, "main", "master"} {
		commit, err := repo.Commit(ctx, "refs/heads/"+name)
		if err != nil {
			return "", err
		}
		if commit != "" {
			return name, nil
		}
	}
	return "HEAD", nil
}
