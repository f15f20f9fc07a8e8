package mirror

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/dispatch/dispatch/internal/platform/git"
	"github.com/dispatch/dispatch/internal/worktree/source"
)

// Layout is all that goes into a new tree's .git folder.
type Layout struct {
	// Commit is empty for a repo with no commits, and Branch for a detached HEAD.
	Commit, Branch string
	// Origin is the branch and commit of origin/HEAD. It is zero if the source has no default branch.
	Origin source.Tip
	Contents
	// Top is false for a submodule.
	Top bool
}

func initRepo(ctx context.Context, id ID, dir string, flags ...string) error {
	return git.Isolated("/").Run(ctx, append([]string{"init", "--quiet", "--template=", "--object-format=" + id.Format, dir}, flags...)...)
}

// config returns the config file that git writes for a new repo on this filesystem. It runs git only the first time.
func (s *Set) config(ctx context.Context, id ID) (string, error) {
	release, err := s.locks.Take(ctx, "config")
	if err != nil {
		return "", err
	}
	defer release()
	if config, ok := s.configs[id.Format]; ok {
		return config, nil
	}
	scratch, err := s.bin.Scratch()
	if err != nil {
		return "", err
	}
	defer s.bin.Release(scratch)
	if err := initRepo(ctx, id, scratch); err != nil {
		return "", err
	}
	config, err := os.ReadFile(filepath.Join(scratch, ".git", "config"))
	if err == nil {
		s.configs[id.Format] = string(config)
	}
	return string(config), err
}

// InitBare makes a bare repo that borrows objects from the mirror and from any further object folders.
func (s *Set) InitBare(ctx context.Context, id ID, gitDir string, further ...string) error {
	return s.writeGitDir(ctx, id, gitDir, bareFiles(), append([]string{s.Objects(id)}, further...))
}

func bareFiles() map[string]string {
	return map[string]string{"HEAD": "ref: refs/heads/main\n", "config": "[core]\n\tbare = true\n\tlogAllRefUpdates = false\n"}
}

// writeTreeGitDir writes a tree's .git folder as a clone would have it, except for the index.
func (s *Set) writeTreeGitDir(ctx context.Context, id ID, gitDir string, layout Layout) error {
	files := map[string]string{"HEAD": layout.Commit + "\n", "packed-refs": layout.Tags, "info/exclude": ""}
	if layout.Branch != "" {
		files["HEAD"] = "ref: refs/heads/" + layout.Branch + "\n"
		if layout.Commit != "" {
			files["packed-refs"] += layout.Commit + " refs/heads/" + layout.Branch + "\n"
		}
	}
	if layout.Origin.Commit != "" {
		files["packed-refs"] += layout.Origin.Commit + " refs/remotes/origin/" + layout.Origin.Branch + "\n"
		files["refs/remotes/origin/HEAD"] = "ref: refs/remotes/origin/" + layout.Origin.Branch + "\n"
	}
	if layout.Top {
		// The remote's address comes from a run's environment. It is still declared here, because git lists only the remotes
		// that the tree's own config names.
		files["config"] += "[remote \"origin\"]\n\tfetch = +refs/heads/*:refs/remotes/origin/*\n"
	}
	if layout.Modules {
		// This marks submodules as initialised without recording where they came from.
		files["config"] += "[submodule]\n\tactive = .\n"
	}
	view, err := s.OpenView(ctx, id, layout)
	if err != nil {
		return err
	}
	return s.writeGitDir(ctx, id, gitDir, files, []string{s.ViewObjects(id, view)}, "hooks", "refs/tags")
}

// writeGitDir writes a git folder without running git. files maps paths to their contents, and its "config" is appended to
// git's default config.
func (s *Set) writeGitDir(ctx context.Context, id ID, gitDir string, files map[string]string, alternates []string, folders ...string) error {
	config, err := s.config(ctx, id)
	if err != nil {
		return err
	}
	files["config"] = config + files["config"]
	if len(alternates) > 0 {
		files["objects/info/alternates"] = strings.Join(alternates, "\n") + "\n"
	}
	shallow, err := s.Shallow(id)
	if err != nil {
		return err
	}
	if shallow != "" {
		files["shallow"] = shallow
	}
	for _, name := range append(folders, "objects/pack", "refs/heads") {
		err = errors.Join(err, os.MkdirAll(filepath.Join(gitDir, name), 0o777))
	}
	for name, content := range files {
		path := filepath.Join(gitDir, name)
		err = errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, []byte(content), 0o666))
	}
	return err
}

// Shallow returns the mirror's "shallow" file, which lists the commits at which its history is cut off, or "" if it has
// none.
func (s *Set) Shallow(id ID) (string, error) {
	shallow, err := os.ReadFile(filepath.Join(s.gitDir(id), "shallow"))
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return string(shallow), err
}
