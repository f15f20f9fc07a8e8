package worktree

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/platform/disk"
	"github.com/dispatch/dispatch/internal/platform/git"
	"github.com/dispatch/dispatch/internal/worktree/snapshot"
	"github.com/dispatch/dispatch/internal/worktree/source"
)

// maxListed is how many new files are ignored one by one. Past that, new folders are ignored whole.
const maxListed = 1000

// footprint is how a tree's files differ from its index, in sorted paths. Git reads it from the sandbox.
type footprint struct {
	tree           git.Git
	added, changed []string
}

func takeFootprint(ctx context.Context, tree git.Git) (f footprint, err error) {
	f.tree = tree
	if f.changed, err = f.list(ctx, nil, "--modified"); err == nil {
		f.added, err = f.list(ctx, nil, "--others")
	}
	return f, err
}

// growth returns what the tree has gained since f was taken.
func (f footprint) growth(ctx context.Context) (more footprint, err error) {
	if more.changed, err = f.list(ctx, f.changed, "--modified"); err == nil {
		more.added, err = f.list(ctx, f.added, "--others")
	}
	if len(more.added) > maxListed {
		more.added, err = f.list(ctx, f.added, "--others", "--directory", "--no-empty-directory")
	}
	return more, err
}

// list leaves out the known paths, and folders that hold one.
func (f footprint) list(ctx context.Context, known []string, flags ...string) ([]string, error) {
	paths, err := f.tree.Records(ctx, append([]string{"ls-files", "-z", "--exclude-standard"}, flags...)...)
	slices.Sort(paths)
	return slices.DeleteFunc(paths, func(path string) bool {
		i, found := slices.BinarySearch(known, path)
		return found || strings.HasSuffix(path, "/") && i < len(known) && strings.HasPrefix(known[i], path)
	}), err
}

var specialInRule = regexp.MustCompile(`[\\*?\[ ]`)

// ignoreRules returns lines that make git ignore just these paths.
func ignoreRules(paths []string) string {
	var rules strings.Builder
	for _, path := range paths {
		if !strings.ContainsAny(path, "\r\n") {
			rules.WriteString("\n/" + specialInRule.ReplaceAllString(path, `\$0`) + "\n")
		}
	}
	return rules.String()
}

// unignoreRules returns lines that take back those of ignoreRules.
func unignoreRules(paths []string) string {
	return strings.ReplaceAll(ignoreRules(paths), "\n/", "\n!/")
}

// digests describes those of the paths in dir that are plain files or missing. It follows no link.
func digests(dir string, paths []string) map[string]string {
	found := map[string]string{}
	for _, name := range paths {
		path := filepath.Join(dir, name)
		if info, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
			found[name] = "missing"
		} else if err == nil && info.Mode().IsRegular() && filepath.IsLocal(name) && source.IsRealDir(filepath.Dir(path)) {
			sum := sha256.New()
			if _, err := disk.CopyPlain(sum, os.OpenFile, path, info.Size()); err == nil {
				found[name] = fmt.Sprintf("%o %x", info.Mode(), sum.Sum(nil))
			}
		}
	}
	return found
}

// compare sorts the files that were described by digests into those that are still the same, and the others.
func compare(dir string, described map[string]string) (same map[string]bool, others []string) {
	paths := slices.Sorted(maps.Keys(described))
	now := digests(dir, paths)
	same = map[string]bool{}
	for _, path := range paths {
		if same[path] = now[path] == described[path]; !same[path] {
			others = append(others, path)
		}
	}
	return same, others
}

// savedEdits describes the files of a tree that hold uncommitted work, if it was rebuilt from state.
func savedEdits(ctx context.Context, tree git.Git, dir string, state snapshot.Snapshot) (map[string]string, error) {
	if state.Head == state.Commit {
		return nil, nil
	}
	// The commit of uncommitted work is made outside the tree, and only a rebuild brings it in.
	if rebuilt, err := tree.Commit(ctx, state.Head); rebuilt == "" {
		return nil, err
	}
	paths, err := tree.Records(ctx, "diff-tree", "-r", "-z", "--root", "--no-commit-id", "--name-only", state.Head)
	return digests(dir, paths), err
}

// putBack undoes what has happened to those files since savedEdits.
func putBack(ctx context.Context, tree git.Git, dir string, state snapshot.Snapshot, edits map[string]string) error {
	_, overwritten := compare(dir, edits)
	if len(overwritten) == 0 {
		return nil
	}
	return tree.Stream(ctx, strings.NewReader(strings.Join(overwritten, "\x00")), nil,
		"--literal-pathspecs", "restore", "--worktree", "--source", state.Head, "--pathspec-from-file=-", "--pathspec-file-nul")
}
