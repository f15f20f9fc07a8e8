package spaces

import (
	"context"
	"fmt"
	"time"

	"github.com/dispatch/dispatch/internal/platform/background"
	"github.com/dispatch/dispatch/internal/platform/disk"
	"github.com/dispatch/dispatch/internal/platform/durable"
)

const saveRetryInterval = 2 * time.Second

// RetryFailedSaves repeats the saves that failed on a full disk, once there is room again. It runs until ctx ends.
func (m *Manager) RetryFailedSaves(ctx context.Context) {
	freeAtLastTry := map[string]uint64{}
	m.retryDue.Store(true) // An earlier server may have left failed saves.
	background.Loop{
		Name:       "repeating the saves that found the disk full",
		FirstDelay: saveRetryInterval,
		Interval:   saveRetryInterval,
		Step: func(ctx context.Context) error {
			if !m.retryDue.Swap(false) {
				return nil
			}
			pending, err := m.retrySaves(ctx, freeAtLastTry)
			if pending || err != nil {
				m.retryDue.Store(true)
			}
			return err
		},
	}.Run(ctx)
}

// retrySaves makes one pass over this host's spaces, and reports whether another pass is needed.
//
// freeAtLastTry holds, by run, the free disk space when its save was last tried. A save that is too large fills the disk
// again while it lasts, so each try waits for twice the free space that the one before had.
func (m *Manager) retrySaves(ctx context.Context, freeAtLastTry map[string]uint64) (pending bool, err error) {
	free, total, err := disk.Room(string(m.host.Dir))
	if err != nil {
		return true, fmt.Errorf("measure the disk of %s: %w", m.host.Dir, err)
	}
	if free < 2*disk.Floor(total) {
		return true, nil
	}
	spaceIDs, err := m.trees.Spaces()
	if err != nil {
		return true, fmt.Errorf("list the spaces on this host: %w", err)
	}
	for _, spaceID := range spaceIDs {
		last, _, err := m.db.LastProvisioned(ctx, spaceID)
		if err != nil {
			return true, fmt.Errorf("read the last run of space %s: %w", spaceID, err)
		}
		if last.Ending != nil && !last.Closed() {
			// The run is being closed. Its save may have failed without that being recorded yet.
			pending = true
		}
		if last.Host != m.host.Name || !durable.SaysDiskFull(last.SaveError) {
			continue
		}
		// Save records a failure and does not return it, so only the next pass can tell whether this try worked.
		pending = true
		if !last.Closed() || free < 2*freeAtLastTry[last.ID] {
			continue
		}
		freeAtLastTry[last.ID] = free
		if err := m.Save(ctx, last); err != nil {
			return true, err
		}
	}
	return pending, nil
}
