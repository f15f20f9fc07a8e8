package runner

import (
	"context"
	"fmt"
	"time"

	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/host/spaces"
)

const (
	// checkTimeout is shorter than the time for which a goal's agent may be silent, so the watchdog does not end an agent that waits for its check.
	checkTimeout = 10 * time.Minute
	// checkOutputBytes is how much of the end of a failed check's output the agent is shown.
	checkOutputBytes = 16 << 10
)

// runGoalCheck runs the command that a run's goal must pass, if it has one. The command runs in a sandbox like the agent's,
// with services of its own. The error of a failed check is written for the agent to read.
func (rn *Runner) runGoalCheck(ctx context.Context, r run.Run) error {
	check := r.Terms.Check
	if check == "" {
		return nil
	}
	folder, built := rn.trees.Lookup(r.SpaceID)
	if !built || rn.host.SandboxErr != nil {
		return fmt.Errorf("the check %q has no worktree to run in", check)
	}
	resolved, err := rn.environments.Resolve(ctx, r, folder, nil)
	if err != nil {
		return fmt.Errorf("prepare the check %q: %w", check, err)
	}
	side, err := rn.environments.OpenInSpace(ctx, r, spaces.SandboxPolicy(folder, r.Occupant(), r.ReadOnly()), resolved)
	if err != nil {
		return fmt.Errorf("prepare the check %q: %w", check, err)
	}
	defer side.Close()

	output, err := side.Check(ctx, check, checkTimeout, checkOutputBytes)
	if err != nil {
		return fmt.Errorf("the goal is not complete: the check %q failed (%w). Its output ends:\n%s", check, err, output)
	}
	return nil
}

// recheckGoal runs a goal's check once more after the agent has exited. An agent can declare its goal complete and then go on
// to break the check, in which case the completion is withdrawn.
func (rn *Runner) recheckGoal(ctx context.Context, runID string) error {
	r, err := rn.db.Run(ctx, runID)
	if err != nil {
		return fmt.Errorf("read the run's goal result: %w", err)
	}
	if r.GoalResult == "" {
		return nil
	}
	checkErr := rn.runGoalCheck(ctx, r)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if checkErr == nil {
		return nil
	}
	if err := runs.RevokeGoalResult(ctx, rn.db, runID, checkErr); err != nil {
		return fmt.Errorf("withdraw the goal's completion: %w", err)
	}
	return nil
}
