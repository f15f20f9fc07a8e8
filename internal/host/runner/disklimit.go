package runner

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/disk"
	"github.com/dispatch/dispatch/internal/store"
)

// warnPercent is the share of its disk limit at which an agent is warned.
const warnPercent = 80

// diskUsage is what the watch knows of the run that holds a space. Its subagents write to the same folder, and count as part of it.
type diskUsage struct {
	top    *liveAgent
	agents []*liveAgent
	// atMost is the last measurement, plus all that the disk has lost since. No walk is needed while that is within the limit.
	atMost int64
	// restUntil keeps the walks of a large folder from taking more than a fifth of the time.
	restUntil     time.Time
	warned, ended bool
}

// measure returns what the run has written since a time, or since its start if that is later.
func (u *diskUsage) measure(ctx context.Context, since time.Time) (disk.Writes, error) {
	if since.Before(u.top.since) {
		since = u.top.since
	}
	var pids []int
	for _, agent := range u.agents {
		if pid := agent.pid(ctx); pid != 0 {
			pids = append(pids, pid)
		}
	}
	return disk.WrittenSince(ctx, u.top.root, since, pids...)
}

// track brings the list of live runs up to date, and notes that any of them may have taken the room that the disk has lost.
func (w *diskWatch) track(lost uint64) {
	agents := w.liveAgents()
	usage := map[string]*diskUsage{}
	for _, agent := range agents {
		if agent.subagent {
			continue
		}
		u := w.usage[agent.root]
		if u == nil || u.top != agent {
			u = &diskUsage{top: agent}
			if agent.adopted { // it has been writing unwatched
				u.atMost = agent.limit
			}
		}
		u.agents, u.atMost = nil, u.atMost+int64(lost)
		usage[agent.root] = u
	}
	for _, agent := range agents {
		if u := usage[agent.root]; u != nil {
			u.agents = append(u.agents, agent)
		}
	}
	w.usage = usage
}

// enforceLimits measures the runs that may be near their limit. It warns those that are, and ends those that are over it.
func (w *diskWatch) enforceLimits(ctx context.Context) error {
	for _, u := range w.usage {
		limit := u.top.limit
		threshold := limit
		if !u.warned {
			threshold = limit / 100 * warnPercent
		}
		began := time.Now()
		if u.ended || limit <= 0 || u.atMost <= threshold || began.Before(u.restUntil) {
			continue
		}
		writes, err := u.measure(ctx, time.Time{})
		if err != nil {
			return err
		}
		u.atMost, u.restUntil = writes.Bytes, began.Add(5*time.Since(began))
		switch {
		case writes.Bytes > limit:
			w.end(ctx, u, &run.Failure{Family: run.Unknown, Code: run.CodeLimit, Message: fmt.Sprintf(
				"The run went over its disk limit of %s. It had written %s.", run.Size(limit), describeWrites(writes))})
		case writes.Bytes > threshold:
			u.warned = true
			// The database may be slow, and the watch must not be.
			go w.warn(ctx, u.top.runID, fmt.Sprintf("This run is near its disk limit of %s, and is ended if it goes over. It has written %s. "+
				"Delete what you no longer need.", run.Size(limit), describeWrites(writes)))
		}
	}
	return nil
}

// warn has the driver pass a warning on to a run's agent.
func (h *Runner) warn(ctx context.Context, runID, warning string) {
	err := h.DB.Write(ctx, func(tx *store.Tx) error {
		r, err := tx.UpdateRun(ctx, runID, func(r *run.Run) { r.DiskWarning = warning })
		tx.Notify(store.ControlTopic(r.ChainID))
		return err
	})
	if err != nil && ctx.Err() == nil {
		slog.Warn("an agent could not be warned of its disk limit", "run", runID, "error", err)
	}
}
