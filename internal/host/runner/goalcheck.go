package runner

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/host/spaces"
	"github.com/dispatch/dispatch/internal/platform/proc"
	"github.com/dispatch/dispatch/internal/worktree"
)

const (
	// checkTimeout is shorter than the time for which a goal's agent may be silent, so the watchdog does not end an agent that waits for its check.
	checkTimeout = 10 * time.Minute
	// checkOutputBytes is how much of the end of a failed check's output the agent is shown.
	checkOutputBytes = 16 << 10
)

// runGoalCheck runs the command that a run's goal must pass, if it has one. The command runs in a sandbox like the agent's, but
// with no network. The error of a failed check is written for the agent to read.
func (rn *Runner) runGoalCheck(ctx context.Context, r run.Run) error {
	check := r.Terms.Check
	if check == "" {
		return nil
	}
	folder, built := rn.trees.Lookup(r.SpaceID)
	if !built || rn.host.SandboxErr != nil {
		return fmt.Errorf("the check %q has no worktree to run in", check)
	}
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	cache, err := rn.cacheForCheck(r, folder)
	if err != nil {
		return fmt.Errorf("make the package caches for the check %q: %w", check, err)
	}
	// The package managers get the agent's settings, so that they find its caches, but a proxy at which nothing listens.
	env, certificates := rn.host.Network.Sandbox("http://127.0.0.1:1", "none", cache)
	policy := spaces.SandboxPolicy(folder, r.Occupant(), r.ReadOnly())
	policy.Env = env
	policy.Limits = rn.host.Limits.For(r)
	policy.ReadOnly = append(policy.ReadOnly, certificates...)
	policy.Writable = append(policy.Writable, cache)
	cmd, err := rn.host.Sandbox.Command(ctx, policy, "bash", "-c", check)
	if err != nil {
		return err
	}
	output := proc.Tail{Limit: checkOutputBytes}
	cmd.Stdout = &output
	cmd.Stderr = &output
	cmd.WaitDelay = time.Second

	err = cmd.Run()
	// ErrWaitDelay means that the command passed, and left a process behind that still holds its output open.
	if err == nil || errors.Is(err, exec.ErrWaitDelay) {
		return nil
	}
	if ctx.Err() != nil {
		err = ctx.Err()
	}
	return fmt.Errorf("the goal is not complete: the check %q failed (%w). Its output ends:\n%s", check, err, run.Readable(output.String()))
}

// cacheForCheck returns the folder of package caches that the run's agent filled. The check has no network, so it needs that very one.
func (rn *Runner) cacheForCheck(r run.Run, folder worktree.Space) (string, error) {
	if _, err := os.Stat(folder.Cache()); err != nil {
		// Every launch makes the space's own cache. So a server of data format 1 started this agent, with the workspace's shared cache.
		shared := filepath.Join(rn.host.OldCachesDir(), r.WorkspaceID)
		if _, err := os.Stat(shared); err == nil {
			return shared, nil
		}
	}
	return folder.Cache(), os.MkdirAll(folder.Cache(), 0o700)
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
