package mirror

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/dispatch/dispatch/internal/git"
	"github.com/dispatch/dispatch/internal/worktree/reflink"
)

// Checkout makes dir a new repo, with no remote, whose files and index are those of commit and
// which has the tags of its history. The caller sets HEAD. Nothing in the repo depends on its own
// path, so it can be made ahead of need and renamed into place.
//
// With cow the files are clones of the mirror's template. Without, git writes them, which is
// quicker than to copy a template and then hash the copy.
func (s *Set) Checkout(ctx context.Context, id ID, commit, dir string, cow bool) error {
	gitDir := filepath.Join(dir, ".git")
	if err := initRepo(ctx, id, dir); err != nil {
		return err
	}
	err := errors.Join(s.lend(id, gitDir), os.Mkdir(filepath.Join(gitDir, "info"), 0o777), os.Mkdir(filepath.Join(gitDir, "hooks"), 0o777))
	if err != nil || commit == "" {
		return err
	}
	tags, err := s.Git(id).Output(ctx, "for-each-ref", "--merged="+commit, "--format=%(objectname) %(refname)", "refs/tags")
	if err == nil && tags != "" {
		err = os.WriteFile(filepath.Join(gitDir, "packed-refs"), []byte(tags+"\n"), 0o666)
	}
	if err != nil {
		return err
	}
	tree := git.Isolated(dir)
	if !cow {
		return WriteFiles(ctx, tree, commit)
	}
	if err := s.cloneTemplate(ctx, id, commit, dir); err != nil {
		return err
	}
	if err := tree.Run(ctx, "read-tree", commit); err != nil {
		return err
	}
	return tree.Run(ctx, "update-index", "-q", "--refresh")
}

// WriteFiles makes a tree's files and index those of commit.
func WriteFiles(ctx context.Context, tree git.Git, commit string) error {
	return tree.Run(ctx, "-c", "checkout.workers=0", "read-tree", "--reset", "-u", commit)
}

func (s *Set) cloneTemplate(ctx context.Context, id ID, commit, dir string) error {
	release, err := s.locks.Take(ctx, "template "+id.Key)
	if err != nil {
		return err
	}
	defer release()
	template := filepath.Join(s.dir, id.Key, "template")
	at, err := os.ReadFile(filepath.Join(template, "commit"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if string(at) != commit {
		if err := s.moveTemplate(ctx, id, template, string(at), commit); err != nil {
			return err
		}
	}
	return reflink.Tree(ctx, filepath.Join(template, "files"), dir)
}

// moveTemplate brings the template to another commit. It is out of its place meanwhile, so a crash
// leaves no template and never a wrong one.
func (s *Set) moveTemplate(ctx context.Context, id ID, template, from, to string) error {
	scratch, err := s.bin.Scratch()
	if err != nil {
		return err
	}
	defer s.bin.Release(scratch)
	aside := filepath.Join(scratch, "template")
	files := filepath.Join(aside, "files")

	// New attributes can change the bytes of files that git would not write again.
	reusable := false
	if git.IsID(from) {
		if _, reusable, err = s.Git(id).Ask(ctx, "diff-tree", "-r", "--quiet", from, to, "--", "*.gitattributes"); err != nil {
			return err
		}
	}
	if reusable {
		err = os.Rename(template, aside)
	} else {
		err = errors.Join(s.bin.Discard(template), os.MkdirAll(files, 0o777))
	}
	if err != nil {
		return err
	}
	tree := git.Isolated(files).With("GIT_DIR="+s.gitDir(id), "GIT_WORK_TREE="+files, "GIT_INDEX_FILE="+filepath.Join(aside, "index"))
	if err := WriteFiles(ctx, tree, to); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(aside, "commit"), []byte(to), 0o666); err != nil {
		return err
	}
	return os.Rename(aside, template)
}
