package runner

import (
	"context"
	"fmt"

	"github.com/dispatch/dispatch/internal/control/metrics"
	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/sandbox/shim"
)

// Reattach adopts the agents that an earlier server left running on this host, without waiting for Temporal to retry their
// Launch. It also starts the periodic flush of the spaces, which goes on until Detach. Call it once, when the server starts.
func (rn *Runner) Reattach(ctx context.Context) error {
	open, err := rn.db.OpenRuns(ctx)
	if err != nil {
		return fmt.Errorf("list the open runs: %w", err)
	}
	for _, r := range open {
		if r.Host == rn.host.Name && shim.Started(rn.folderOf(r.ID).shim()) {
			metrics.Reattached(r.ID)
			rn.attach(r.ID)
		}
	}
	rn.tasks.Go(rn.killAgentsOfClosedRuns)
	rn.tasks.Go(func() { rn.spaces.FlushAtIntervals(rn.lifetime, rn.mayHaveAgents) })
	return nil
}

// Detach stops supervising every agent, for a server that is shutting down. The agents stay alive, and wait for the next server.
func (rn *Runner) Detach() {
	// Under the lock, attach either sees that the runner has stopped, or has added its goroutine to tasks before the wait below.
	rn.mu.Lock()
	rn.cancel()
	rn.mu.Unlock()
	rn.tasks.Wait()
	rn.spaces.FlushAtShutdown(rn.mayHaveAgents())
}

// mayHaveAgents reports whether any run on this host has been launched and not closed.
func (rn *Runner) mayHaveAgents() bool {
	return len(rn.runsWithBrief()) > 0
}

// killAgentsOfClosedRuns ends the agents whose runs other hosts closed while this one was away.
// Attaching is enough, since an attachment kills the agent of a closed run.
func (rn *Runner) killAgentsOfClosedRuns() {
	for _, runID := range rn.runsWithBrief() {
		r, err := rn.db.Run(rn.lifetime, runID)
		if err != nil {
			continue
		}
		if r.Closed() {
			rn.attach(runID)
		}
	}
}

// killAbandonedAgent ends the agent that was working in a space when other hosts gave this one up for lost.
// If the space comes back here, that agent must be gone before the next one gets the worktrees.
func (rn *Runner) killAbandonedAgent(ctx context.Context, spaceID string) error {
	if !rn.db.Shared() {
		return nil
	}
	last, _, err := rn.db.LastProvisioned(ctx, spaceID)
	if err != nil {
		return fmt.Errorf("read the space's last run: %w", err)
	}
	if !last.HostLost || last.Host != rn.host.Name {
		return nil
	}
	return rn.awaitExit(ctx, last.ID)
}

// endIfPowerWasCut fails a run whose space was hit by a power cut before its work was saved, and returns the run as it then stands.
// It overrules a successful Ending: the journal may say that the agent finished, while the files that the agent wrote are gone.
func (rn *Runner) endIfPowerWasCut(ctx context.Context, r run.Run) (run.Run, error) {
	failedOrStopped := r.Ending != nil && r.Ending.Interrupted()
	if failedOrStopped || r.WorkSaved() || r.Closed() {
		return r, nil
	}
	canCheckSpace := r.Host == rn.host.Name && rn.host.SandboxErr == nil
	if !canCheckSpace {
		return r, nil
	}
	hit, err := rn.spaces.HitByPowerCut(ctx, r.SpaceID)
	if err != nil {
		return r, err
	}
	if !hit {
		return r, nil
	}
	ending := r.Interruption()
	if !ending.Interrupted() {
		ending.Failure = run.Failf(run.ProcessLost, "The host lost power before the agent's work was saved.")
	}
	return runs.RecordAbandoned(ctx, rn.db, r.ID, ending)
}
