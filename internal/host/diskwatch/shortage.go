package diskwatch

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/disk"
)

// shortageIsNewOrWorse reports whether the watcher has yet to act on the present shortage, or the disk has since lost
// another quarter of its floor. So a disk that merely stays nearly full is not walked again and again.
func (w *Watcher) shortageIsNewOrWorse() bool {
	return !w.relieved || w.free+w.floor/4 <= w.freeAfterRelief
}

// relieveShortage makes room in three steps: it drops the spare worktrees, ends the runs that are filling the disk, and releases
// the reserve. The reserve goes last, or those runs would fill that space too.
func (w *Watcher) relieveShortage(ctx context.Context) error {
	if err := w.dropSpareTrees(); err != nil {
		return err
	}
	if w.free >= w.floor {
		return nil
	}
	slog.Warn("the disk is nearly full", "free", run.Size(w.free).String())
	if err := w.endHeaviestWriters(ctx); err != nil {
		return err
	}
	if err := w.config.Reserve.ReleaseForRuns(); err != nil {
		return fmt.Errorf("release the reserve: %w", err)
	}
	if err := w.readFree(); err != nil {
		return err
	}
	w.relieved = true
	w.freeAfterRelief = w.free
	return nil
}

// dropSpareTrees deletes the worktrees that were made ahead of need. The deletion runs in the background,
// so this waits for as long as the disk is nearly full and its free space keeps growing.
func (w *Watcher) dropSpareTrees() error {
	w.config.DropSpareTrees()
	for w.free < w.floor {
		freeBefore := w.free
		time.Sleep(PollInterval / 2)
		if err := w.readFree(); err != nil {
			return err
		}
		if w.free <= freeBefore {
			return nil
		}
	}
	return nil
}

// endHeaviestWriters ends the run that wrote most while the disk was filling up, and every run that wrote at least half as much.
// A run that wrote less than a quarter of the floor is never ended: if all are that small, something else is filling the disk.
func (w *Watcher) endHeaviestWriters(ctx context.Context) error {
	// The clock that dates files lags behind ours, so look back a little further.
	since := w.blameSince.Add(-PollInterval)
	recent := map[*runUsage]disk.Writes{}
	var most int64
	for _, usage := range w.usage {
		if usage.ended {
			continue
		}
		writes, err := usage.measure(ctx, since)
		if err != nil {
			return err
		}
		recent[usage] = writes
		most = max(most, writes.Bytes)
	}
	threshold := max(most/2, int64(w.floor/4))
	for usage, writes := range recent {
		if writes.Bytes < threshold {
			continue
		}
		message := fmt.Sprintf("The run was filling the disk, and was ended so that other runs can go on. It had just written %s.", describeWrites(writes))
		endRun(ctx, usage, &run.Failure{Family: run.Unknown, Code: run.CodeDiskFull, Message: message})
		w.blameSince = time.Now()
	}
	return nil
}
