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

// footprint is how a tree's files differ from its index, in sorted paths.
type footprint struct{ added, changed []string }

// since returns the tree's footprint, without what f already has.
func (f footprint) since(ctx context.Context, launch git.Launcher, dir string) (now footprint, err error) {
	list := func(known []string, args ...string) ([]string, error) {
		paths, err := git.Through(launch, dir).With("GIT_DIR=.git").Records(ctx, append([]string{"ls-files", "-z", "--exclude-standard"}, args...)...)
		slices.Sort(paths)
		return slices.DeleteFunc(paths, func(path string) bool {
			i, found := slices.BinarySearch(known, path)
			return found || strings.HasSuffix(path, "/") && i < len(known) && strings.HasPrefix(known[i], path)
		}), err
	}
	if now.changed, err = list(f.changed, "--modified"); err != nil {
		return now, err
	}
	now.added, err = list(f.added, "--others")
	if err != nil || len(now.added) <= maxListed || f.added == nil {
		now.added = append([]string{}, now.added...) // not nil, which marks the first look, and that lists every file
		return now, err
	}
	now.added, err = list(f.added, "--others", "--directory", "--no-empty-directory")
	return now, err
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

// stillPrepared lists the files that are as setup left them.
func stillPrepared(dir string, prepared map[string]string) []string {
	now := digests(dir, slices.Collect(maps.Keys(prepared)))
	maps.DeleteFunc(now, func(path, sum string) bool { return prepared[path] != sum })
	return slices.Collect(maps.Keys(now))
}
