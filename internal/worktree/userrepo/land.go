package userrepo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
)

// Apply carries a landing out, and returns the commit at which the branch then stands, or "" if the work is left uncommitted.
// The user's own git makes each commit, in their checkout, so their hooks and their signing apply. What those print goes to output.
//
// If a step fails, or ctx ends, the branch and the files are put back as they were.
func (l *Landing) Apply(ctx context.Context, output io.Writer) (commit string, err error) {
	end, err := l.begin(ctx)
	if err != nil {
		return "", err
	}
	defer end()
	index := l.gitPath(indexFile)
	// A step that has begun to write files must finish, so only the commits, which run hooks, can be cut short.
	always := context.WithoutCancel(ctx)
	if err := l.repo.Run(always, "update-index", "-q", "--refresh"); err != nil {
		return "", fmt.Errorf("refresh the index: %w", err)
	}
	if l.request.Method == Uncommitted {
		if err := l.repo.Run(always, "read-tree", "--index-output="+index, "--reset", l.start); err != nil {
			return "", err
		}
		return "", l.repo.With("GIT_INDEX_FILE="+index).Run(always, "read-tree", "-m", "-u", l.start, l.commits[0].tree)
	}

	tip := l.start
	for _, planned := range l.commits {
		if err := l.repo.Run(always, "read-tree", "-m", "-u", tip, planned.tree); err != nil {
			return "", errors.Join(err, l.undo(always, tip, tip))
		}
		commitErr := l.commit(ctx, planned, index, output)
		previous := tip
		if tip, err = l.repo.Commit(always, "HEAD"); err != nil {
			return "", err
		}
		if commitErr != nil {
			return "", errors.Join(commitErr, l.undo(always, tip, planned.tree))
		}
		if tip == previous {
			return "", errors.Join(errors.New("git made no commit"), l.undo(always, tip, planned.tree))
		}
		// A hook may have changed what was committed.
		if err := l.repo.Run(always, "read-tree", "-m", "-i", planned.tree, tip); err != nil {
			return tip, fmt.Errorf("the work is committed, but the index is behind: `git reset` mends that: %w", err)
		}
	}
	return tip, nil
}

// commit runs `git commit` on an index of its own, so that what the user has staged stays staged.
func (l *Landing) commit(ctx context.Context, planned plannedCommit, index string, output io.Writer) error {
	if err := l.repo.Run(ctx, "read-tree", "--index-output="+index, "--reset", planned.tree); err != nil {
		return err
	}
	if planned.merged != "" {
		// These two files are how `git merge` tells `git commit` of the second parent.
		for name, content := range map[string]string{"MERGE_HEAD": planned.merged + "\n", "MERGE_MODE": "no-ff"} {
			file := l.gitPath(name)
			defer os.Remove(file)
			if err := os.WriteFile(file, []byte(content), 0o600); err != nil {
				return err
			}
		}
	}
	args := []string{"commit", "--quiet", "--cleanup=whitespace", "--file=-"}
	if planned.author != "" {
		args = append(args, "--author="+planned.author, "--date="+planned.date)
	}
	cmd := exec.CommandContext(ctx, "git", args...)
	cmd.Dir = l.root
	cmd.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return strings.HasPrefix(entry, "GIT_DIR=") || strings.HasPrefix(entry, "GIT_WORK_TREE=")
	})
	cmd.Env = append(cmd.Env, "GIT_INDEX_FILE="+index)
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) } // Git then removes its locks.
	cmd.Stdin = strings.NewReader(planned.message)
	cmd.Stdout = output
	cmd.Stderr = output
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("start git: %w", err)
	}
	// If this fails, the journal still has all that is needed to undo the landing.
	_ = l.writeJournal(cmd.Process.Pid)
	if err := cmd.Wait(); err != nil {
		return fmt.Errorf("your git did not make the commit (%w), so nothing was landed", err)
	}
	return nil
}

// undo takes the branch back from tip, and the files from tree. It touches only paths at which the user had no change of their own.
func (l *Landing) undo(ctx context.Context, tip, tree string) error {
	paths, err := l.touchedPaths(ctx, []string{tree})
	if err == nil && tip != l.start {
		err = l.repo.Run(ctx, "update-ref", "-m", "dispatch land: undo", "HEAD", l.start, tip)
	}
	if err == nil && len(paths) > 0 {
		err = l.repo.Stream(ctx, strings.NewReader(strings.Join(paths, "\x00")), nil,
			"--literal-pathspecs", "restore", "--source="+l.start, "--staged", "--worktree", "--pathspec-from-file=-", "--pathspec-file-nul")
	}
	if err != nil {
		return fmt.Errorf("%s could not be put back to %.12s: %w", l.Branch, l.start, err)
	}
	return nil
}

// touchedPaths lists the paths at which any of the trees differs from the branch, in order.
func (l *Landing) touchedPaths(ctx context.Context, trees []string) (touched []string, err error) {
	for _, tree := range trees {
		paths, err := l.repo.Records(ctx, "diff-tree", "-r", "-z", "--name-only", "--no-renames", l.start, tree)
		if err != nil {
			return nil, err
		}
		touched = append(touched, paths...)
	}
	slices.Sort(touched)
	return slices.Compact(touched), nil
}

// refuseOverlap fails if the landing would write where the user has something that is not committed.
// That includes ignored files, which git itself would overwrite.
func (l *Landing) refuseOverlap(ctx context.Context) error {
	var trees []string
	for _, planned := range l.commits {
		trees = append(trees, planned.tree)
	}
	paths, err := l.touchedPaths(ctx, trees)
	if err != nil {
		return err
	}
	touched := map[string]bool{}
	for _, name := range paths {
		touched[name] = true
	}
	entries, err := l.repo.Records(ctx, "status", "--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignored=matching")
	if err != nil {
		return fmt.Errorf("look for your uncommitted changes: %w", err)
	}
	// An entry is two letters, a space and a path. That of a whole folder ends in a slash.
	dirty := map[string]bool{}
	overlap := map[string]bool{}
	for _, entry := range entries {
		dirty[entry[3:]] = true
		for name := path.Clean(entry[3:]); name != "."; name = path.Dir(name) {
			if touched[name] {
				overlap[entry[3:]] = true
			}
		}
	}
	for name := range touched {
		for parent := path.Dir(name); parent != "."; parent = path.Dir(parent) {
			if dirty[parent] || (dirty[parent+"/"] && exists(filepath.Join(l.root, name))) {
				overlap[name] = true
			}
		}
	}
	if len(overlap) > 0 {
		return run.Invalidf("the work changes %s, where you have something uncommitted: commit, stash or move that first", run.ListPaths(slices.Sorted(maps.Keys(overlap))))
	}
	return nil
}

// gitPath returns the path of a file in the checkout's git folder.
func (l *Landing) gitPath(name string) string { return filepath.Join(l.gitDir, name) }

func exists(name string) bool {
	_, err := os.Lstat(name)
	return err == nil
}
