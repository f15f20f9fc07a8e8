package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"time"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/proc"
	"github.com/dispatch/dispatch/internal/store"
)

// checkTimeout is shorter than the silence limit of the mode in which goals run.
const checkTimeout = 10 * time.Minute

// check runs the command that a run's goal must pass, if it has one, in the agent's sandbox but with no network.
func (h *Runner) check(ctx context.Context, r run.Run) error {
	if r.Terms.Check == "" {
		return nil
	}
	space, ok := h.Trees.Lookup(r.SpaceID)
	if !ok || h.NoBox != nil {
		return fmt.Errorf("the check %q has no worktree to run in", r.Terms.Check)
	}
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	cache, err := h.checkCache(r, space)
	if err != nil {
		return fmt.Errorf("make the package caches for the check %q: %w", r.Terms.Check, err)
	}
	p := confine(space, r.Occupant(), r.ReadOnly())
	env, certificates := h.Network.Sandbox("http://127.0.0.1:1", "none", cache)
	p.Env = env
	p.Limits = h.Limits.For(r)
	p.ReadOnly = append(p.ReadOnly, certificates...)
	p.Writable = append(p.Writable, cache)
	cmd, err := h.Box.Command(ctx, p, "bash", "-c", r.Terms.Check)
	if err != nil {
		return err
	}
	output := proc.Tail{Limit: 16 << 10}
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &output, &output, time.Second
	if err := cmd.Run(); err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return fmt.Errorf("the goal is not complete: the check %q failed (%w). Its output ends:\n%s", r.Terms.Check, cmp.Or(ctx.Err(), err), run.Readable(output.String()))
	}
	return nil
}

// recheck takes back the completion of a goal whose agent went on to break its check.
func (h *Runner) recheck(ctx context.Context, runID string) error {
	r, err := h.DB.Run(ctx, runID)
	if err != nil || r.GoalResult == "" {
		return err
	}
	failure := h.check(ctx, r)
	if failure == nil || ctx.Err() != nil {
		return ctx.Err()
	}
	return h.DB.Write(ctx, func(tx *store.Tx) error {
		if _, err := tx.UpdateRun(ctx, runID, func(r *run.Run) { r.GoalResult = "" }); err != nil {
			return err
		}
		return tx.Append(ctx, runID, run.Debug(run.CodeGuard, "%v", failure))
	})
}
