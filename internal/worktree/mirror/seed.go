package mirror

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/dispatch/dispatch/internal/platform/durable"
	"github.com/dispatch/dispatch/internal/platform/git"
	"github.com/dispatch/dispatch/internal/worktree/source"
)

// seed gives an empty mirror the history of a commit of a local source, and returns how many packs the mirror then has.
//
// A fetch unpacks and hashes every object to build the pack's index, which takes five times as long as this. Here git copies
// the packed objects, checking each against its CRC, and writes the index from the ids that it knows already. The pack is a new
// file with just that history, so the mirror shares nothing with the source, and a view can link it.
func (s *Set) seed(ctx context.Context, id ID, start source.Start, commit string) (packs int, err error) {
	borrow := start.Borrow()
	if borrow == "" {
		return 0, nil
	}
	packDir := filepath.Join(s.Objects(id), "pack")
	err = s.Git(id).With(borrow).Stream(ctx, strings.NewReader(commit+"\n"), nil,
		"-c", "core.fsync=committed", "pack-objects", "--quiet", "--revs", "--delta-base-offset", filepath.Join(packDir, "pack"))
	if err != nil {
		unfinished, _ := filepath.Glob(filepath.Join(packDir, "tmp_*"))
		for _, file := range unfinished {
			_ = os.Remove(file) // It only takes room.
		}
		if git.Refusal(err) != nil {
			return 0, nil // A fetch may still work, as from a repo with grafts. If not, it says why.
		}
		return 0, fmt.Errorf("copy the history of %s: %w", start.Location, err)
	}
	if err := durable.Sync(packDir); err != nil {
		return 0, fmt.Errorf("sync the mirror: %w", err)
	}
	return 1, s.shareFirstPack(ctx, id, commit)
}
