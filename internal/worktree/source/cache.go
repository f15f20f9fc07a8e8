package source

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/disk"
	"github.com/dispatch/dispatch/internal/platform/keylock"
)

// maxCached bounds the number of entries in resolved.
const maxCached = 1024

type cacheKey struct {
	location, ref  string
	includeChanges bool
}

type cacheEntry struct {
	start Start
	// stamp is the state of the repo's ref files from just before start was resolved.
	stamp string
}

// resolved caches where local sources start. It saves a dozen runs of git each time that a repo's refs have not changed.
var resolved = struct {
	sync.Mutex
	// locks has a lock for each location, so that concurrent callers share one resolution.
	locks   keylock.Locks
	entries map[cacheKey]cacheEntry
}{entries: map[cacheKey]cacheEntry{}}

// resolveCached is resolveLocal, through the cache, for a source with no pin.
func resolveCached(ctx context.Context, src run.Source) (Start, error) {
	release, err := resolved.locks.Take(ctx, src.Location)
	if err != nil {
		return Start{}, err
	}
	defer release()
	key := cacheKey{location: src.Location, ref: src.Ref, includeChanges: src.IncludeChanges}
	resolved.Lock()
	last, ok := resolved.entries[key]
	resolved.Unlock()
	if ok && last.stamp == last.start.stamp(ctx) {
		return last.start, nil
	}
	start, err := Locate(ctx, src.Location)
	if err != nil {
		return Start{}, err
	}
	stamp := start.stamp(ctx)
	if start, err = resolveLocal(ctx, src, start); err != nil {
		return start, err
	}
	// The stamp does not cover which repo a symlink or an inner folder leads to, nor the reflog. Such results are not cached.
	if start.Location != src.Location || strings.Contains(src.Ref, "@{") {
		return start, nil
	}
	resolved.Lock()
	defer resolved.Unlock()
	if len(resolved.entries) >= maxCached {
		clear(resolved.entries)
	}
	resolved.entries[key] = cacheEntry{start, stamp}
	return start, nil
}

// stamp returns a value that changes whenever any of the files that determine a local repo's refs does.
func (s Start) stamp(ctx context.Context) string {
	var paths []string
	for _, name := range []string{"config", "packed-refs", "refs", "reftable", "shallow"} {
		paths = append(paths, filepath.Join(s.commonDir, name))
	}
	for _, name := range []string{"HEAD", "FETCH_HEAD", "ORIG_HEAD", "MERGE_HEAD", "config.worktree"} {
		paths = append(paths, filepath.Join(s.gitDir, name))
	}
	if link := filepath.Join(s.Location, ".git"); link != s.gitDir {
		paths = append(paths, link, filepath.Join(s.gitDir, "refs"), filepath.Join(s.gitDir, "reftable"))
	}
	for _, path := range paths {
		// Tools such as git-new-workdir make these files symlinks to those of another repo.
		if info, err := os.Lstat(path); err == nil && info.Mode().Type() == os.ModeSymlink {
			target, _ := filepath.EvalSymlinks(path)
			paths = append(paths, target)
		}
	}
	if home, err := os.UserHomeDir(); err == nil {
		paths = append(paths, filepath.Join(home, ".gitconfig"), filepath.Join(home, ".config", "git", "config"))
	}
	return disk.Stamp(ctx, paths...)
}
