package worktree

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"strconv"
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
)

// MaxShownFileBytes is the size of the largest file that CopySavedFile writes.
const MaxShownFileBytes = 4 << 20

// CopySavedFile writes one file as a run's saved work has it, whether or not the run changed it.
// The path is as in the run's diff: with several repos, it starts with its repo's name.
func (m *Manager) CopySavedFile(ctx context.Context, runID, path string, w io.Writer) error {
	mf, err := m.savedRun(runID)
	if err != nil {
		return err
	}
	missing := run.Invalidf("the saved work has no file %.300q: give its path as the diff has it", path)
	if !fs.ValidPath(path) || strings.ContainsRune(path, 0) {
		return missing
	}
	several := len(mf.works()) > 1
	for _, r := range mf.Repos {
		inRepo, found := path, r.Parent == ""
		if several {
			inRepo, found = strings.CutPrefix(path, r.Work.Name+"/")
		}
		if !found || r.Work.Head == "" {
			continue
		}
		store := syncedStore(m.storeDir(mf.Space, r))
		entry, err := store.Output(ctx, "--literal-pathspecs", "ls-tree", "--long", r.Work.Head, "--", inRepo)
		if err != nil {
			return fmt.Errorf("look for the file in %s: %w", r.Work.Name, err)
		}
		// An entry has the mode, the type, the id, the size and the path.
		fields := strings.Fields(entry)
		if len(fields) < 4 || fields[1] != "blob" {
			continue
		}
		if size, err := strconv.Atoi(fields[3]); err != nil || size > MaxShownFileBytes {
			return run.Invalidf("%.300q is over %d MiB: take the work with `dispatch fetch` to read it", path, MaxShownFileBytes>>20)
		}
		return store.Stream(ctx, nil, w, "cat-file", "blob", fields[2])
	}
	return missing
}
