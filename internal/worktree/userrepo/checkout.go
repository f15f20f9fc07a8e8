// Package userrepo works on the user's own repo, on the user's machine: it finds the checkout that a command is run in,
// and fetches or lands a run's work there. The command line uses it, and needs nothing else of the worktree packages.
//
// Fetch and Landing are the only code in Dispatch that writes to a user's repo.
package userrepo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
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
	// Root is the repo's top folder.
	Root string
	// Bare is true for a repo with no working tree.
	Bare bool
}

// Inspect finds the repo that holds dir. The time that it takes does not depend on the repo's size.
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

// BranchTip returns the commit at which a branch stands, or "" if there is no such branch.
func (c Checkout) BranchTip(ctx context.Context, branch string) (string, error) {
	return git.User(c.Root).Commit(ctx, "refs/heads/"+branch)
}

// Branch returns the branch that is checked out, or "HEAD" if there is none.
func (c Checkout) Branch(ctx context.Context) (string, error) {
	branch, err := git.User(c.Root).Branch(ctx)
	return cmp.Or(branch, "HEAD"), err
}

// Head returns the commit that is checked out, or "" if there is none.
func (c Checkout) Head(ctx context.Context) (string, error) {
	return git.User(c.Root).Commit(ctx, "HEAD")
}

// CountSince counts the commits that the branch of a space's base has gained. It is 0 for a base that is on no branch.
func (c Checkout) CountSince(ctx context.Context, base run.Base) (int, error) {
	if base.Branch == "" {
		return 0, nil
	}
	return git.User(c.Root).Count(ctx, []string{"refs/heads/" + base.Branch}, []string{base.Commit})
}

// CountUnseen counts the commits that are reachable from tips, and from no local or remote branch.
// The branches in except are not considered.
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
		return 0, fmt.Errorf("count the commits that are new to the repo: %w", err)
	}
	return strconv.Atoi(count)
}

// FolderOf returns the path of dir from the checkout's top, or "" if it is the top itself or is no folder of the worktree.
func (c Checkout) FolderOf(dir string) string {
	dir, absErr := filepath.Abs(dir)
	dir, linkErr := filepath.EvalSymlinks(dir)
	inside, relErr := filepath.Rel(c.Root, dir)
	inside = filepath.ToSlash(inside)
	if errors.Join(absErr, linkErr, relErr) != nil || c.Bare || !filepath.IsLocal(inside) || inside == "." || strings.HasPrefix(inside+"/", ".git/") {
		return ""
	}
	return inside
}
