package mirror

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/dispatch/dispatch/internal/platform/git"
)

// Checkout makes dir a new repo whose files and index are those of the layout's commit. The repo has no remote's address.
// Nothing in it depends on its own path, so it can be made ahead of need and renamed into place.
//
// With a Cloner, the files are clones of the mirror's template. Without one, git writes them, which is quicker than copying
// a template.
func (s *Set) Checkout(ctx context.Context, id ID, layout Layout, dir string) error {
	gitDir := filepath.Join(dir, ".git")
	if s.Cloner == nil || layout.Commit == "" {
		if err := s.writeTreeGitDir(ctx, id, gitDir, layout); err != nil {
			return err
		}
		if layout.Commit == "" {
			return nil
		}
		return WriteFiles(ctx, git.Isolated(dir), layout.Commit)
	}
	index, err := s.cloneTemplate(ctx, id, layout.Commit, dir)
	if err != nil {
		return err
	}
	if err := s.writeTreeGitDir(ctx, id, gitDir, layout); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(gitDir, "index"), index, 0o666)
}

// CatchUp turns dir, an untouched Checkout of the commit from, into a Checkout of the layout. It rewrites only the
// files that differ. If that would not give the same result, it does nothing and returns false.
func (s *Set) CatchUp(ctx context.Context, id ID, from string, layout Layout, dir string) (bool, error) {
	same, err := s.sameAttributes(ctx, id, from, layout.Commit)
	if err != nil {
		return false, err
	}
	if !same {
		return false, nil
	}
	gitDir := filepath.Join(dir, ".git")
	entries, err := os.ReadDir(gitDir)
	for _, entry := range entries {
		if entry.Name() != "index" {
			err = errors.Join(err, os.RemoveAll(filepath.Join(gitDir, entry.Name())))
		}
	}
	if err := errors.Join(err, s.writeTreeGitDir(ctx, id, gitDir, layout)); err != nil {
		return true, err
	}
	if from == layout.Commit {
		return true, nil
	}
	return true, WriteFiles(ctx, git.Isolated(dir), layout.Commit)
}

// sameAttributes reports whether two commits have the same .gitattributes files. If not, a checkout of one cannot be updated
// to the other, because new attributes can change the bytes of files that git would not rewrite.
func (s *Set) sameAttributes(ctx context.Context, id ID, from, to string) (bool, error) {
	if from == to || !git.IsID(from) {
		return from == to, nil
	}
	_, same, err := s.Git(id).Ask(ctx, "diff-tree", "-r", "--quiet", from, to, "--", "*.gitattributes")
	return same, err
}

// WriteFiles makes a tree's files and index those of commit.
func WriteFiles(ctx context.Context, tree git.Git, commit string) error {
	return tree.Run(ctx, "-c", "checkout.workers=0", "-c", "index.version=2", "read-tree", "--reset", "-u", commit)
}
