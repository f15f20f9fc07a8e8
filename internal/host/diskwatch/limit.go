package diskwatch

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/disk"
)

// warnPercent is the share of its disk limit at which an agent is warned.
const warnPercent = 80

// runUsage is what the watcher knows of the run that is working in a space.
// The run's subagents write to the same folder, and count as part of it.
type runUsage struct {
	// main is the run's own agent. agents has that one and its subagents.
	main   *Agent
	agents []*Agent
	// upperBound is the most that the run can have written: its last measurement, plus all the free space that the disk has lost since.
	// While that is well within the limit, the run's folder need not be walked.
	upperBound int64
	// nextWalk is the earliest time for another walk. It keeps the walks of a large folder from taking more than a fifth of the time.
	nextWalk time.Time
	// warned and ended are set once the watcher has warned the agent, or ended the run.
	warned, ended bool
}

// measure returns what the run has written since the given time, or since its start if that is later.
func (u *runUsage) measure(ctx context.Context, since time.Time) (disk.Writes, error) {
	if since.Before(u.main.Started) {
		since = u.main.Started
	}
	var pids []int
	for _, agent := range u.agents {
		if pid := agent.PID(ctx); pid != 0 {
			pids = append(pids, pid)
		}
	}
	writes, err := disk.WrittenSince(ctx, u.main.SpaceDir, since, pids...)
	if err != nil {
		return writes, fmt.Errorf("measure what run %s has written: %w", u.main.RunID, err)
	}
	return writes, nil
}

// trackRuns brings the list of live runs up to date. Any of them may have taken the lost bytes of free space, so each one's
// upper bound grows by that much.
func (w *Watcher) trackRuns(lost uint64) {
	agents := w.config.Runner.LiveAgents()
	current := map[string]*runUsage{}
	for _, agent := range agents {
		if agent.Subagent {
			continue
		}
		usage := w.usage[agent.SpaceDir]
		if usage == nil || usage.main != agent {
			usage = &runUsage{main: agent}
			if agent.Adopted {
				// It may have written any amount while no server watched, so have it measured at once.
				usage.upperBound = agent.Limit
			}
		}
		usage.agents = nil
		usage.upperBound += int64(lost)
		current[agent.SpaceDir] = usage
	}
	for _, agent := range agents {
		if usage := current[agent.SpaceDir]; usage != nil {
			usage.agents = append(usage.agents, agent)
		}
	}
	w.usage = current
}

func (w *Watcher) enforceLimits(ctx context.Context) error {
	for _, usage := range w.usage {
		if err := w.enforceLimit(ctx, usage); err != nil {
			return err
		}
	}
	return nil
}

// enforceLimit measures a run if it may be near its limit. It warns the agent once if it is, and ends the run if it is over.
func (w *Watcher) enforceLimit(ctx context.Context, usage *runUsage) error {
	limit := usage.main.Limit
	if usage.ended || limit <= 0 {
		return nil
	}
	threshold := limit
	if !usage.warned {
		threshold = limit / 100 * warnPercent
	}
	began := time.Now()
	if usage.upperBound <= threshold || began.Before(usage.nextWalk) {
		return nil
	}
	writes, err := usage.measure(ctx, time.Time{})
	if err != nil {
		return err
	}
	usage.upperBound = writes.Bytes
	usage.nextWalk = began.Add(5 * time.Since(began))

	switch {
	case writes.Bytes > limit:
		message := fmt.Sprintf("The run went over its disk limit of %s. It had written %s.", run.Size(limit), describeWrites(writes))
		endRun(ctx, usage, &run.Failure{Family: run.Unknown, Code: run.CodeLimit, Message: message})
	case writes.Bytes > threshold:
		usage.warned = true
		warning := fmt.Sprintf("This run is near its disk limit of %s, and is ended if it goes over. It has written %s. "+
			"Delete what you no longer need.", run.Size(limit), describeWrites(writes))
		// The warning goes through the database, which may be slow. The watcher must not wait for it.
		go w.warn(ctx, usage.main.RunID, warning)
	}
	return nil
}

func (w *Watcher) warn(ctx context.Context, runID, warning string) {
	err := w.config.Runner.WarnOfDiskLimit(ctx, runID, warning)
	if err != nil && ctx.Err() == nil {
		slog.Warn("an agent could not be warned of its disk limit", "run", runID, "error", err)
	}
}
