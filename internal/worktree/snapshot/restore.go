package snapshot

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/platform/git"
)

// Restore brings a fresh checkout of base, which no agent has touched, to the snapshot's state. Commits are restored as
// commits, and uncommitted work as unstaged changes. The objects come from store, except for the history of base and origin,
// which the checkout borrows from its mirror.
func (s Snapshot) Restore(ctx context.Context, dir string, store git.Git, base, origin string) error {
	if slices.ContainsFunc(s.Tips(), func(id string) bool { return id != base }) {
		if err := store.Transfer(ctx, git.Isolated(dir), s.Tips(), []string{base, origin}); err != nil {
			return fmt.Errorf("copy the saved commits into the tree: %w", err)
		}
	}
	return s.CheckOut(ctx, dir, base, "")
}

// CheckOut is Restore for a tree that has the snapshot's objects already, and is on startBranch, if on any. It touches only the files that differ from base.
func (s Snapshot) CheckOut(ctx context.Context, dir, base, startBranch string) error {
	// Git LFS would otherwise download from whatever address an agent has put into .lfsconfig.
	tree := git.Isolated(dir).With("GIT_LFS_SKIP_SMUDGE=1").Configured("index.version=2")
	var branches strings.Builder
	if _, kept := s.Branches[startBranch]; !kept && startBranch != "" && base != "" {
		fmt.Fprintf(&branches, "delete refs/heads/%s\n", startBranch)
	}
	for name, id := range s.Branches {
		fmt.Fprintf(&branches, "update refs/heads/%s %s\n", name, id)
	}
	for name, id := range s.Tags {
		fmt.Fprintf(&branches, "update refs/tags/%s %s\n", name, id)
	}
	head := []string{"symbolic-ref", "HEAD", "refs/heads/" + s.Branch}
	if s.Branch == "" {
		head = []string{"update-ref", "--no-deref", "HEAD", s.Commit}
	}
	// Set an identity, or the reflog would show the name of this host's user.
	tree = tree.As("Dispatch", "dispatch@localhost")
	if err := tree.Run(ctx, head...); err != nil {
		return err
	}
	if err := tree.Stream(ctx, strings.NewReader(branches.String()), nil, "update-ref", "--stdin"); err != nil {
		return fmt.Errorf("restore the branches and tags: %w", err)
	}
	for _, id := range slices.Backward(s.Stashes) {
		if err := tree.Run(ctx, "update-ref", "--create-reflog", "-m", "saved stash", "refs/stash", id); err != nil {
			return fmt.Errorf("restore a stash: %w", err)
		}
	}
	if s.Head != base {
		trees := strings.Fields(base + " " + s.Head)
		if err := tree.Run(ctx, append([]string{"-c", "checkout.workers=0", "read-tree", "-m", "-u"}, trees...)...); err != nil {
			return fmt.Errorf("write the saved files: %w", err)
		}
	}
	if s.Head == s.Commit {
		return nil
	}
	return s.unstage(ctx, tree, dir)
}

// MoveFiles brings the files and the index of a tree that an agent has used from the git tree from to the snapshot's state. It writes
// only the files in which the two differ, whatever those hold now, so it can be repeated. tree must run git in a sandbox.
func (s Snapshot) MoveFiles(ctx context.Context, tree git.Git, dir, from string) error {
	if err := tree.Run(ctx, "read-tree", "--reset", from); err != nil {
		return fmt.Errorf("reset the index: %w", err)
	}
	if err := tree.Run(ctx, "read-tree", "--reset", "-u", "--no-recurse-submodules", from, s.Head); err != nil {
		return fmt.Errorf("write the files: %w", err)
	}
	if s.Head == s.Commit {
		return nil
	}
	return s.unstage(ctx, tree, dir)
}

// unstage makes the uncommitted work unstaged changes, in a tree whose index has all of Head.
func (s Snapshot) unstage(ctx context.Context, tree git.Git, dir string) error {
	listAdded := []string{"diff-tree", "-r", "-z", "--name-only", "--no-renames", "--diff-filter=A", s.Commit, s.Head}
	reset := []string{"read-tree", "--reset", s.Commit}
	if s.Commit == "" {
		listAdded = []string{"ls-files", "-z"}
		reset = []string{"read-tree", "--empty"}
	}
	added, err := tree.Records(ctx, listAdded...)
	if err != nil {
		return err
	}
	if err := tree.Run(ctx, reset...); err != nil {
		return err
	}

	// An ignored file is in the snapshot only if the agent added it by force. Stage it again, or the next save would drop it.
	// The same goes for a file that the screen leaves out.
	ignored, err := ignoredAmong(ctx, tree, added)
	if err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	staged := slices.DeleteFunc(added, func(name string) bool {
		info, err := root.Lstat(name)
		screened := s.Screened && err == nil && screen(root, name, info) != ""
		return !ignored[name] && !screened
	})
	_, err = updateIndex(ctx, tree, staged, "--add", "--stdin")
	return err
}

// Validate checks a snapshot from another installation, whose ids and names go to git.
func (s Snapshot) Validate() error {
	isID := func(id string) bool { return id == "" || git.IsID(id) }
	names := slices.Concat([]string{s.Branch}, slices.Collect(maps.Keys(s.Branches)), slices.Collect(maps.Keys(s.Tags)))
	for _, id := range slices.Concat(s.ids(), []string{s.Head}, s.Upstream) {
		if !isID(id) || strings.ContainsAny(strings.Join(names, ""), " \n\x00") {
			return errors.New("it has a malformed ref")
		}
	}
	return nil
}
