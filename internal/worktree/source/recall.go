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

const maxRecalled = 1024

type question struct {
	location, ref string
	changes       bool
}

type answer struct {
	start Start
	stamp string
}

// recalled spares a dozen runs of git for each look at a repo whose refs have not changed.
var recalled = struct {
	sync.Mutex
	turns   keylock.Locks
	answers map[question]answer
}{answers: map[question]answer{}}

// recall is resolveLocal for a source with no pin.
func recall(ctx context.Context, src run.Source) (Start, error) {
	release, err := recalled.turns.Take(ctx, src.Location)
	if err != nil {
		return Start{}, err
	}
	defer release()
	q := question{src.Location, src.Ref, src.IncludeChanges}
	recalled.Lock()
	last, ok := recalled.answers[q]
	recalled.Unlock()
	if ok && last.stamp == last.start.stamp(ctx) {
		return last.start, nil
	}
	start, err := Locate(ctx, src.Location)
	if err != nil {
		return Start{}, err
	}
	stamp := start.stamp(ctx)
	// What a link or an inner folder leads to, and what a reflog says, can change with no ref.
	if start, err = resolveLocal(ctx, src, start); err != nil || start.Location != src.Location || strings.Contains(src.Ref, "@{") {
		return start, err
	}
	recalled.Lock()
	defer recalled.Unlock()
	if len(recalled.answers) >= maxRecalled {
		clear(recalled.answers)
	}
	recalled.answers[q] = answer{start, stamp}
	return start, nil
}

// stamp covers the files that decide where a local repo's refs lead.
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
		// Tools such as git-new-workdir link these to another repo's.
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
