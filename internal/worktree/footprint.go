package worktree

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/git"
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

// digests describes those of the paths in dir that are plain files or missing. It follows no link.
func digests(dir string, paths []string) map[string]string {
	found := map[string]string{}
	for _, name := range paths {
		path := filepath.Join(dir, name)
		if info, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
			found[name] = "missing"
		} else if err == nil && info.Mode().IsRegular() && filepath.IsLocal(name) && source.IsRealDir(filepath.Dir(path)) {
			if sum, err := digest(path); err == nil {
				found[name] = fmt.Sprintf("%o %x", info.Mode(), sum)
			}
		}
	}
	return found
}

func digest(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	sum := sha256.New()
	_, err = io.Copy(sum, file)
	return sum.Sum(nil), errors.Join(err, file.Close())
}

// stillPrepared says which files are as setup left them.
func stillPrepared(dir string, prepared map[string]string) map[string]bool {
	same := map[string]bool{}
	for path, sum := range digests(dir, slices.Collect(maps.Keys(prepared))) {
		same[path] = sum == prepared[path]
	}
	return same
}
