package runner

import (
	"context"
	"fmt"
	"path/filepath"
	"time"

	"github.com/dispatch/dispatch/internal/platform/background"
	"github.com/dispatch/dispatch/internal/platform/disk"
	"github.com/dispatch/dispatch/internal/platform/durable"
)

// RepeatFailedSaves saves the work that a full disk kept from being saved, once there is room, until ctx ends.
func (h *Runner) RepeatFailedSaves(ctx context.Context) {
	// A save that is too large fills the disk again while it lasts, so each try waits for twice the room that the last one had.
	triedWith := map[string]uint64{}
	h.savesOwed.Store(true) // an earlier server may have left some
	background.Loop{
		Name:       "repeating the saves that found the disk full",
		FirstDelay: 2 * time.Second,
		Interval:   2 * time.Second,
		Step: func(ctx context.Context) error {
			if !h.savesOwed.Swap(false) {
				return nil
			}
			owed, err := h.repeatSaves(ctx, triedWith)
			if owed || err != nil {
				h.savesOwed.Store(true)
			}
			return err
		},
	}.Run(ctx)
}

// repeatSaves reports whether a save is still owed.
func (h *Runner) repeatSaves(ctx context.Context, triedWith map[string]uint64) (owed bool, err error) {
	free, total, err := disk.Room(filepath.Dir(h.Dir))
	if err != nil || free < 2*disk.Floor(total) {
		return true, err
	}
	spaceIDs, err := h.Trees.Spaces()
	if err != nil {
		return true, err
	}
	for _, spaceID := range spaceIDs {
		last, _, err := h.DB.LastProvisioned(ctx, spaceID)
		if err != nil {
			return true, err
		}
		// A run that is being closed may have failed to save, and not have recorded that yet.
		owed = owed || (last.Ending != nil && !last.Closed())
		if last.Host != h.Host || !durable.SaysDiskFull(last.SaveError) {
			continue
		}
		owed = true // until the next round finds it saved
		if !last.Closed() || free < 2*triedWith[last.ID] {
			continue
		}
		triedWith[last.ID] = free
		if err := h.Save(ctx, last); err != nil {
			return true, fmt.Errorf("save run %s: %w", last.ID, err)
		}
	}
	return owed, nil
}
