package runner

import (
	"context"
	"os"
	"time"

	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/host/diskwatch"
)

// LiveAgents lists the agents that this server has started or adopted, and still supervises. It is for the disk watcher.
func (rn *Runner) LiveAgents() []*diskwatch.Agent {
	rn.mu.Lock()
	defer rn.mu.Unlock()
	var agents []*diskwatch.Agent
	for _, a := range rn.attachments {
		if agent := a.watched.Load(); agent != nil {
			agents = append(agents, agent)
		}
	}
	return agents
}

// WarnOfDiskLimit stores a warning in a run, and wakes its driver, which passes the warning on to the agent.
func (rn *Runner) WarnOfDiskLimit(ctx context.Context, runID, warning string) error {
	return runs.WarnOfDiskLimit(ctx, rn.db, runID, warning)
}

// showToDiskWatch adds a started agent to those that LiveAgents lists. Only the first call has an effect.
func (a *attachment) showToDiskWatch(r run.Run, b brief, adopted bool) {
	if a.watched.Load() != nil {
		return
	}
	// The brief is written just before the agent starts. Its time survives a restart, and comes from the clock that dates the agent's files.
	started := time.Now()
	if info, err := os.Stat(a.folder.brief()); err == nil {
		started = info.ModTime()
	}
	a.watched.Store(&diskwatch.Agent{
		RunID:    r.ID,
		SpaceDir: a.runner.trees.Root(r.SpaceID),
		TempDir:  b.Policy.Temp,
		Started:  started,
		Limit:    int64(a.runner.host.Limits.For(r).Disk),
		Adopted:  adopted,
		Subagent: r.Subagent(),
		PID:      a.sandboxPID,
		Kill:     func(cause *run.Failure) { a.kill.request(cause) },
		Killed:   a.kill.killed,
	})
}

// sandboxPID returns the process id of the agent's sandbox, or 0 if the database does not answer quickly.
// Without it, the disk watcher only misses the files that the agent has deleted but still holds open.
func (a *attachment) sandboxPID(ctx context.Context) int {
	ctx, cancel := context.WithTimeout(ctx, diskwatch.PollInterval)
	defer cancel()
	r, err := a.runner.db.Run(ctx, a.runID)
	if err != nil {
		return 0
	}
	return r.PID
}
