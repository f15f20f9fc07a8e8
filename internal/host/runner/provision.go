package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/dispatch/dispatch/internal/control/metrics"
	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/acpagent"
	"github.com/dispatch/dispatch/internal/core/environment"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/teamfile"
	"github.com/dispatch/dispatch/internal/gateway/forgeauth"
	"github.com/dispatch/dispatch/internal/host/runenv"
	"github.com/dispatch/dispatch/internal/platform/durable"
	"github.com/dispatch/dispatch/internal/sandbox/shim"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/worktree"
)

// Provision gives a run's space its worktrees, and records in the run that this host has it.
// It does nothing for a run that is provisioned already, has been stopped or closed, or is no longer placed on this host.
//
// If the space cannot be built here but might be on another host, the run is sent back to be placed again, and Provision
// returns nil. Otherwise a space that cannot be built gives a *run.Failure.
func (rn *Runner) Provision(ctx context.Context, runID string) error {
	r, err := rn.db.Run(ctx, runID)
	if err != nil {
		return fmt.Errorf("read the run to provision: %w", err)
	}
	if r.WasProvisioned() {
		return nil
	}
	placedHere := r.Placed == rn.host.Name
	if !placedHere || !r.May(run.OpPrepare) {
		return nil
	}
	space, err := rn.db.Space(ctx, r.SpaceID)
	if err != nil {
		return fmt.Errorf("read the run's space: %w", err)
	}

	var folder worktree.Space
	var resolved runenv.Resolved
	err = durable.RetryWhileFull(ctx, func() (err error) {
		if folder, err = rn.prepareSpace(ctx, space, &r); err != nil {
			return err
		}
		resolved, err = rn.environments.Resolve(ctx, r, folder, nil)
		return err
	})
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if _, fromDatabase := errors.AsType[store.QueryError](err); fromDatabase {
		return err // It is no fault of the space, and the step is tried again.
	}
	if err != nil {
		return rn.reassignOrFail(ctx, r, space, err)
	}
	for i, remote := range r.Remotes {
		r.Remotes[i].PullRequests, err = rn.forge.OpensPullRequests(ctx, forgeauth.Actor{UserID: r.ActingUserID, WorkspaceID: r.WorkspaceID}, remote.Upstream)
		if err != nil {
			return fmt.Errorf("find out whether the run can open pull requests on %s: %w", remote.Name, err)
		}
	}
	r.RepoCheck = resolved.CheckLabel()
	if err := rn.recordProvisioned(ctx, r, space, folder.Warnings, resolved.Environment); err != nil {
		return fmt.Errorf("record that the run is provisioned: %w", err)
	}
	return nil
}

// prepareSpace does Provision's work on disk. It fills in r.Situation, which tells the agent what has happened to the files
// and what they lack, and r.Remotes, which says what each worktree's origin stands for.
func (rn *Runner) prepareSpace(ctx context.Context, space run.Space, r *run.Run) (folder worktree.Space, err error) {
	defer metrics.Provision.Time()()
	if err := rn.host.CheckSandbox(); err != nil {
		return folder, err
	}
	upstreams := findUpstreams(ctx, space.Repos)
	defer upstreams.running.Wait()

	if r.Subagent() {
		// A subagent works in the worktrees that its parent is using, so they are left as they are.
		folder, _ = rn.trees.Lookup(space.ID)
	} else {
		if err := rn.killAbandonedAgent(ctx, space.ID); err != nil {
			return folder, err
		}
		folder, r.Situation, err = rn.spaces.Build(ctx, space, *r)
		if err != nil {
			return folder, err
		}
		if r.Terms.PullRequestID != "" {
			note, err := rn.pulls.TakeIn(ctx, *r)
			if err != nil {
				return folder, err
			}
			r.Situation = strings.TrimSpace(r.Situation + "\n" + note)
		}
		if err := rn.inheritConversation(ctx, space, folder, r); err != nil {
			return folder, err
		}
	}
	for _, warning := range folder.Warnings {
		// The situation may hold the warning already, since this step can be repeated.
		if !strings.Contains(r.Situation, warning) {
			r.Situation = strings.TrimSpace(r.Situation + "\n" + warning)
		}
	}
	for _, tree := range folder.Trees {
		if upstream := upstreams.of(ctx, tree.Location); upstream != "" {
			r.Remotes = append(r.Remotes, run.Remote{Name: tree.Name, Upstream: upstream})
		}
	}
	return folder, nil
}

// reassignOrFail deals with a space that could not be built. If its files are not tied to this host, another host may
// get to try. Otherwise it returns the run's failure.
func (rn *Runner) reassignOrFail(ctx context.Context, r run.Run, space run.Space, buildErr error) error {
	_, built := rn.trees.Lookup(space.ID)
	if !built || space.Moved {
		reassigned, err := rn.hosts.Reassign(ctx, r)
		if err != nil {
			return fmt.Errorf("offer the run to another host: %w", err)
		}
		if reassigned {
			return nil
		}
	}
	if run.IsInvalid(buildErr) && strings.HasPrefix(buildErr.Error(), teamfile.RepoFileName) {
		return &run.Failure{Family: run.SandboxInfrastructure, Code: run.CodeRepoFile, Message: "The repo's settings have a mistake: " + buildErr.Error()}
	}
	return run.Failf(run.SandboxInfrastructure, "The space could not be set up: %v", buildErr)
}

// recordProvisioned stores what Provision found out about a run. Each warning about its worktrees, and each notice, becomes an event for the user.
func (rn *Runner) recordProvisioned(ctx context.Context, r run.Run, space run.Space, warnings []string, env environment.Environment) error {
	if r.Subagent() {
		// The notices and the services are its parent's.
		env.Notices = nil
		env.Services = nil
	}
	limits := rn.host.Limits.For(r)
	limits.Memory = cmp.Or(env.Limits.Memory, limits.Memory)

	var events []run.Event
	for _, warning := range warnings {
		events = append(events, run.Debug("worktreeIncomplete", "%s", warning))
	}
	for _, notice := range env.Notices {
		events = append(events, run.Debug(run.CodeNotice, "%s", notice))
	}
	return rn.db.Write(ctx, func(tx *store.Tx) error {
		if err := rn.spaces.CompleteMove(ctx, tx, space); err != nil {
			return err
		}
		if err := tx.Append(ctx, r.ID, events...); err != nil && !errors.Is(err, store.ErrStale) {
			return err
		}
		return runs.RecordProvisioned(ctx, tx, r.ID, run.Provisioning{
			Host:            rn.host.Name,
			Sandbox:         rn.host.Sandbox.Name(),
			WorktreeBackend: rn.trees.Backend(),
			LogPath:         shim.JournalPath(rn.folderOf(r.ID).shim()),
			Remotes:         r.Remotes,
			Situation:       r.Situation,
			Limits:          limits,
			Notices:         env.Notices,
			RepoCheck:       r.RepoCheck,
			Services:        env.Services,
			HasRepoSkills:   len(env.Offered()) > 0 && !acpagent.IsClaudeCode(r.Choice),
			Silence:         env.Limits.Silence,
			BudgetCents:     env.Limits.BudgetCents,
		})
	})
}
