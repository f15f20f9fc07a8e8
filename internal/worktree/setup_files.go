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

// maxListed is how many of a setup command's new files get an ignore rule each. Beyond that, new folders are ignored whole.
const maxListed = 1000

// treeStatus lists, in sorted order, the paths in which a tree's files differ from its index.
type treeStatus struct {
	// tree runs git in the sandbox.
	tree           git.Git
	added, changed []string
}

func readTreeStatus(ctx context.Context, tree git.Git) (f treeStatus, err error) {
	f.tree = tree
	if f.changed, err = f.list(ctx, nil, "--modified"); err != nil {
		return f, err
	}
	f.added, err = f.list(ctx, nil, "--others")
	return f, err
}

// changesSince returns the paths that have been added or changed since f was read.
func (f treeStatus) changesSince(ctx context.Context) (more treeStatus, err error) {
	if more.changed, err = f.list(ctx, f.changed, "--modified"); err != nil {
		return more, err
	}
	more.added, err = f.list(ctx, f.added, "--others")
	if len(more.added) > maxListed {
		more.added, err = f.list(ctx, f.added, "--others", "--directory", "--no-empty-directory")
	}
	return more, err
}

// list runs `git ls-files` with flags. It leaves out the paths in known, which is sorted, and the folders that hold one.
func (f treeStatus) list(ctx context.Context, known []string, flags ...string) ([]string, error) {
	paths, err := f.tree.Records(ctx, append([]string{"ls-files", "-z", "--exclude-standard"}, flags...)...)
	slices.Sort(paths)
	return slices.DeleteFunc(paths, func(path string) bool {
		i, found := slices.BinarySearch(known, path)
		holdsKnown := strings.HasSuffix(path, "/") && i < len(known) && strings.HasPrefix(known[i], path)
		return found || holdsKnown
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

// unignoreRules returns lines that cancel those of ignoreRules.
func unignoreRules(paths []string) string {
	return strings.ReplaceAll(ignoreRules(paths), "\n/", "\n!/")
}

// digests returns a digest of the mode and content of each of the paths in dir, or "missing". It leaves out all that is not
// a regular file, and follows no symlink.
func digests(dir string, paths []string) map[string]string {
	found := map[string]string{}
	for _, name := range paths {
		path := filepath.Join(dir, name)
		info, err := os.Lstat(path)
		if errors.Is(err, fs.ErrNotExist) {
			found[name] = "missing"
		}
		if err != nil {
			continue
		}
		if !info.Mode().IsRegular() || !filepath.IsLocal(name) || !source.IsRealDir(filepath.Dir(path)) {
			continue
		}
		sum := sha256.New()
		if _, err := disk.CopyPlain(sum, os.OpenFile, path, info.Size()); err == nil {
			found[name] = fmt.Sprintf("%o %x", info.Mode(), sum.Sum(nil))
		}
	}
	return found
}

// compareDigests takes an earlier result of digests, and splits its paths into those that are still the same and the others.
func compareDigests(dir string, described map[string]string) (same map[string]bool, others []string) {
	paths := slices.Sorted(maps.Keys(described))
	now := digests(dir, paths)
	same = map[string]bool{}
	for _, path := range paths {
		same[path] = now[path] == described[path]
		if !same[path] {
			others = append(others, path)
		}
	}
	return same, others
}

// savedEdits returns the digests of the files that hold uncommitted work, in a tree that was rebuilt from state.
func savedEdits(ctx context.Context, tree git.Git, dir string, state snapshot.Snapshot) (map[string]string, error) {
	if state.Head == state.Commit {
		return nil, nil
	}
	// A save makes the commit of uncommitted work outside the tree, so the tree has that commit only if it was rebuilt.
	if rebuilt, err := tree.Commit(ctx, state.Head); rebuilt == "" {
		return nil, err
	}
	paths, err := tree.Records(ctx, "diff-tree", "-r", "-z", "--root", "--no-commit-id", "--name-only", state.Head)
	return digests(dir, paths), err
}

// restoreEdits restores the files of savedEdits that have been overwritten since.
func restoreEdits(ctx context.Context, tree git.Git, dir string, state snapshot.Snapshot, edits map[string]string) error {
	_, overwritten := compareDigests(dir, edits)
	if len(overwritten) == 0 {
		return nil
	}
	return tree.Stream(ctx, strings.NewReader(strings.Join(overwritten, "\x00")), nil,
		"--literal-pathspecs", "restore", "--worktree", "--source", state.Head, "--pathspec-from-file=-", "--pathspec-file-nul")
}
