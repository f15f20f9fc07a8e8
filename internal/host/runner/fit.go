package runner

import (
	"fmt"
	"path/filepath"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/disk"
)

// minFreeBytes is kept back so that the runs under way can still store their events and close.
const minFreeBytes = 64 << 20

// Room fails if the disk is full.
func (h *Runner) Room() error {
	dir := filepath.Dir(h.Dir)
	free, _, err := disk.Room(dir)
	if err != nil {
		return fmt.Errorf("measure the disk of %s: %w", dir, err)
	}
	if free < minFreeBytes {
		return run.Invalidf("the disk that holds %s is full (%d MiB are free, and a run needs %d): free some space, for example with `dispatch space rm`",
			dir, free>>20, minFreeBytes>>20)
	}
	return nil
}

// Fit says why this host can take no run until someone mends it. A Shortage is no such reason, since runs wait that out.
func (h *Runner) Fit() error {
	if h.NoBox != nil {
		return run.Invalidf("%v; then `dispatch down`, so that the next server probes again", h.NoBox)
	}
	return nil
}
