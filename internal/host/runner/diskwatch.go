package runner

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/background"
	"github.com/dispatch/dispatch/internal/platform/disk"
)

// diskPoll is how often the free space is read, which is one system call. Folders are walked only once that has fallen.
const diskPoll = 250 * time.Millisecond

// diskWatch keeps runs from filling the data folder's disk. Only the goroutine of WatchDisk uses it.
type diskWatch struct {
	*Runner
	free, floor uint64
	// roomyAt is when the disk last had twice its floor free, or was last relieved. Only later writes are to blame for a shortage.
	roomyAt time.Time
	// relievedAt is when the present shortage was last looked into, and relievedFree the free space then. Both are zero without one.
	relievedAt   time.Time
	relievedFree uint64
	// usage has an entry for each space with a live agent.
	usage map[string]*diskUsage
}

// WatchDisk enforces each run's disk limit, ends the run that fills the disk, and repeats the saves that found no room, until ctx ends.
func (h *Runner) WatchDisk(ctx context.Context) {
	w := &diskWatch{Runner: h, usage: map[string]*diskUsage{}}
	background.Loop{Name: "the watch on the disk", Interval: diskPoll, FixedRate: true, Step: w.poll}.Run(ctx)
}

func (w *diskWatch) poll(ctx context.Context) error {
	before, now := w.free, time.Now()
	if err := w.readFree(); err != nil {
		return err
	}
	w.track(before - min(before, w.free))

	switch {
	case w.free >= 2*w.floor:
		w.roomyAt, w.relievedAt, w.relievedFree = now, time.Time{}, 0
	case w.free < w.floor && w.worsened():
		if err := w.relieve(ctx); err != nil {
			return err
		}
	}
	if err := w.enforceLimits(ctx); err != nil {
		return err
	}
	if err := w.Reserve.Refill(); err != nil {
		return fmt.Errorf("refill the reserve: %w", err)
	}
	return nil
}

func (w *diskWatch) readFree() error {
	dir := filepath.Dir(w.Dir)
	free, total, err := disk.Room(dir)
	if err != nil {
		return fmt.Errorf("measure the disk of %s: %w", dir, err)
	}
	w.free, w.floor = free, disk.Floor(total)
	return nil
}

// worsened reports whether a shortage is new, or has grown enough for another look. A disk that merely stays short costs no walks.
func (w *diskWatch) worsened() bool {
	return w.relievedAt.IsZero() || w.free+w.floor/4 <= w.relievedFree
}

// relieve makes room in three steps: it drops spare trees, ends the runs that are filling the disk, and releases the reserve.
// The reserve goes last, or those runs would fill that too.
func (w *diskWatch) relieve(ctx context.Context) error {
	if err := w.dropSpares(); err != nil || w.free >= w.floor {
		return err
	}
	slog.Warn("the disk is nearly full", "free", run.Size(w.free).String())
	if err := w.endFillers(ctx); err != nil {
		return err
	}
	if err := w.Reserve.ReleaseForRuns(); err != nil {
		return fmt.Errorf("release the reserve: %w", err)
	}
	if err := w.readFree(); err != nil {
		return err
	}
	w.relievedAt, w.relievedFree = time.Now(), w.free
	return nil
}

// dropSpares deletes the pool, and waits for that and the trash for as long as they give room back faster than it is taken.
func (w *diskWatch) dropSpares() error {
	w.Trees.DropSpares()
	for w.free < w.floor {
		before := w.free
		time.Sleep(diskPoll / 2)
		if err := w.readFree(); err != nil || w.free <= before {
			return err
		}
	}
	return nil
}

// endFillers ends the run that wrote most while the room ran out, and any that wrote half as much.
// If none wrote a quarter of that room, the cause lies outside, and all go on.
func (w *diskWatch) endFillers(ctx context.Context) error {
	recent := map[*diskUsage]disk.Writes{}
	var most int64
	for _, u := range w.usage {
		if u.ended {
			continue
		}
		// Files get their times from a clock that lags.
		writes, err := u.measure(ctx, w.roomyAt.Add(-diskPoll))
		if err != nil {
			return err
		}
		recent[u], most = writes, max(most, writes.Bytes)
	}
	for u, writes := range recent {
		if writes.Bytes < max(most/2, int64(w.floor/4)) {
			continue
		}
		w.end(ctx, u, &run.Failure{Family: run.Unknown, Code: run.CodeDiskFull, Message: fmt.Sprintf(
			"The run was filling the disk, and was ended so that other runs can go on. It had just written %s.", describeWrites(writes))})
		w.roomyAt = time.Now()
	}
	return nil
}

// end kills the agents of a space, subagents included, and deletes their temporary files. The worktrees stay as they are.
func (w *diskWatch) end(ctx context.Context, u *diskUsage, cause *run.Failure) {
	u.ended = true
	for _, agent := range u.agents {
		slog.Warn("ending a run for its use of the disk", "run", agent.runID, "cause", cause.Message)
		agent.halt(cause)
	}
	// A shim that hangs must not keep the reserve from all other runs.
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	for _, agent := range u.agents {
		select {
		case <-agent.killed:
			emptyFolder(agent.temp)
		case <-ctx.Done():
		}
	}
}

// emptyFolder deletes what it can in a folder that an agent has written to. It follows no link out of that.
func emptyFolder(dir string) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return
	}
	defer root.Close()
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		_ = root.RemoveAll(entry.Name()) // what stays goes with the space
	}
}

func describeWrites(writes disk.Writes) string {
	return fmt.Sprintf("%s; the largest file is %q, with %s", run.Size(writes.Bytes), run.Headline(writes.Largest, 200), run.Size(writes.LargestBytes))
}
