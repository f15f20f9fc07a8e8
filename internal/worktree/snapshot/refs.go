package snapshot

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/git"
	"github.com/dispatch/dispatch/internal/worktree/disk"
)

// repoAt reads a repo that the agent controls. Naming its .git keeps git from finding a parent's.
func (c Capture) repoAt(dir string) git.Git {
	return git.Through(c.Launch, dir).With("GIT_DIR=.git")
}

func (c Capture) readRefs(ctx context.Context) (Refs, error) {
	repo := c.repoAt(c.Dir)
	out, err := repo.Output(ctx, "for-each-ref", "--format=%(objectname) %(refname) %(HEAD)", "refs/heads", "refs/stash")
	if err != nil {
		return Refs{}, err
	}
	refs := Refs{Branches: map[string]string{}}
	for line := range strings.SplitSeq(out, "\n") {
		id, rest, _ := strings.Cut(line, " ")
		ref, mark, _ := strings.Cut(rest, " ")
		if name, ok := strings.CutPrefix(ref, "refs/heads/"); ok {
			refs.Branches[name] = id
			if mark == "*" {
				refs.Commit, refs.Branch = id, name
			}
		} else if ref == "refs/stash" {
			log, err := repo.Output(ctx, "rev-list", "--walk-reflogs", ref, "--")
			if err != nil && !damaged(err) {
				return Refs{}, err
			}
			refs.Stashes = slices.Compact(append([]string{id}, strings.Fields(log)...))
		}
	}
	// An unfinished rebase or merge may hold uncommitted work in a stash that has no ref.
	for _, name := range []string{"rebase-merge/autostash", "rebase-apply/autostash", "MERGE_AUTOSTASH"} {
		var content strings.Builder
		if _, err := c.readGitFile(name, &content, 128); err == nil && git.IsID(strings.TrimSpace(content.String())) {
			refs.Stashes = slices.Insert(refs.Stashes, 0, strings.TrimSpace(content.String()))
		}
	}
	if refs.Commit == "" {
		if refs.Commit, err = repo.Commit(ctx, "HEAD"); err != nil {
			return Refs{}, err
		}
	}
	if refs.Commit == "" {
		// With no commit under HEAD, as after a second `git init`, the files go on top of the last save.
		refs.Commit = c.Last.Commit
		if refs.Commit == "" {
			refs.Branch, err = repo.Branch(ctx)
			refs.Branch = cmp.Or(refs.Branch, c.Last.Branch)
		}
	}
	return refs, err
}

// soundRefs leaves out the branches and stashes that lack some of their objects.
func (c Capture) soundRefs(ctx context.Context, refs Refs) (Refs, error) {
	var failed error
	broken := func(id string) bool {
		err := c.repoAt(c.Dir).Run(ctx, "rev-list", "--quiet", "--objects", id+"^{commit}", "--not", refs.Commit, "--")
		if !damaged(err) {
			failed = errors.Join(failed, err)
		}
		return err != nil
	}
	maps.DeleteFunc(refs.Branches, func(_, id string) bool { return broken(id) })
	refs.Stashes = slices.DeleteFunc(refs.Stashes, broken)
	return refs, failed
}

// readGitFile copies up to limit bytes of a plain file in the tree's .git, following no link out
// of the tree.
func (c Capture) readGitFile(name string, w io.Writer, limit int64) (info os.FileInfo, err error) {
	root, err := os.OpenRoot(c.Dir)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, root.Close()) }()
	name = filepath.Join(".git", name)
	if info, err = root.Lstat(name); err != nil {
		return nil, err
	} else if !info.Mode().IsRegular() {
		return nil, os.ErrInvalid
	}
	return disk.CopyPlain(w, root.OpenFile, name, limit)
}
