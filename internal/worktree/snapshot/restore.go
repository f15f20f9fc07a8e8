package snapshot

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/platform/git"
	"github.com/dispatch/dispatch/internal/worktree/mirror"
)

// Restore brings a fresh checkout of base, which no agent has touched, to the snapshot's state. Commits are restored as
// commits, and uncommitted work as unstaged changes. The objects come from store, except for the history of base and origin,
// which the checkout borrows from its mirror.
func (s Snapshot) Restore(ctx context.Context, dir string, store git.Git, base, origin string) error {
	tree := git.Isolated(dir)
	if slices.ContainsFunc(s.Tips(), func(id string) bool { return id != base }) {
		if err := store.Transfer(ctx, tree, s.Tips(), []string{base, origin}); err != nil {
			return fmt.Errorf("copy the saved commits into the tree: %w", err)
		}
	}
	var branches strings.Builder
	for name, id := range s.Branches {
		fmt.Fprintf(&branches, "create refs/heads/%s %s\n", name, id)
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
		if err := mirror.WriteFiles(ctx, tree, s.Head); err != nil {
			return fmt.Errorf("write the saved files: %w", err)
		}
	}
	if s.Head == s.Commit {
		return nil
	}
	if err := tree.Run(ctx, "reset", "--quiet"); err != nil {
		return err
	}
	// An ignored file is in the snapshot only if the agent added it by force. Stage it again, or the next save would drop
	// it.
	staged, err := tree.Records(ctx, "ls-files", "-z", "--others", "--ignored", "--exclude-standard")
	if err != nil {
		return err
	}
	if s.Screened {
		screened, err := screenedFiles(ctx, dir)
		if err != nil {
			return err
		}
		staged = append(staged, screened...)
	}
	_, err = updateIndex(ctx, tree, staged, "--add", "--stdin")
	return err
}

// screenedFiles lists the untracked files that the next save would leave out, unless they are staged again.
func screenedFiles(ctx context.Context, dir string) ([]string, error) {
	untracked, err := git.Isolated(dir).Records(ctx, "ls-files", "-z", "--others", "--exclude-standard")
	if err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	var screened []string
	for _, name := range untracked {
		if info, err := root.Lstat(name); err == nil && screen(root, name, info) != "" {
			screened = append(screened, name)
		}
	}
	return screened, nil
}
