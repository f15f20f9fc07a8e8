package mirror

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/dispatch/dispatch/internal/platform/git"
)

// Checkout makes dir a new repo, with no remote's address, whose files and fresh index are those of
// the layout's commit. Nothing in the repo depends on its own path, so it can be made ahead of need
// and renamed into place.
//
// With a Cloner the files are clones of the mirror's template. Without, git writes them, which is
// quicker than to copy a template.
func (s *Set) Checkout(ctx context.Context, id ID, l Layout, dir string) error {
	gitDir := filepath.Join(dir, ".git")
	if s.Cloner == nil || l.Commit == "" {
		if err := s.lay(ctx, id, gitDir, l); err != nil || l.Commit == "" {
			return err
		}
		return WriteFiles(ctx, git.Isolated(dir), l.Commit)
	}
	index, err := s.cloneTemplate(ctx, id, l.Commit, dir)
	if err != nil {
		return err
	}
	if err := s.lay(ctx, id, gitDir, l); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(gitDir, "index"), index, 0o666)
}

// CatchUp makes dir, an untouched Checkout of the commit from, the same as a Checkout of the layout.
// It rewrites only the files that differ. It returns false, and does nothing, if that is not enough.
func (s *Set) CatchUp(ctx context.Context, id ID, from string, l Layout, dir string) (bool, error) {
	if ok, err := s.sameAttributes(ctx, id, from, l.Commit); !ok {
		return false, err
	}
	gitDir := filepath.Join(dir, ".git")
	entries, err := os.ReadDir(gitDir)
	for _, entry := range entries {
		if entry.Name() != "index" {
			err = errors.Join(err, os.RemoveAll(filepath.Join(gitDir, entry.Name())))
		}
	}
	if err := errors.Join(err, s.lay(ctx, id, gitDir, l)); err != nil || from == l.Commit {
		return true, err
	}
	return true, WriteFiles(ctx, git.Isolated(dir), l.Commit)
}

// sameAttributes matters since new attributes can change the bytes of files that git would not write again.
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
