package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/control/metrics"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/gateway/forgeauth"
	"github.com/dispatch/dispatch/internal/gateway/gitgate"
	"github.com/dispatch/dispatch/internal/platform/durable"
	"github.com/dispatch/dispatch/internal/sandbox/shim"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/worktree"
)

// Provision gives a run's space its worktrees, and records this host in the run's log.
// It does nothing for a run that has been stopped, and has one whose repos this host cannot reach placed again.
func (h *Runner) Provision(ctx context.Context, runID string) error {
	r, err := h.DB.Run(ctx, runID)
	if err != nil || r.Host != "" || r.Closed() || r.HostLost || r.StoppedBy != "" || r.Placed != h.Host {
		return err
	}
	space, err := h.DB.Space(ctx, r.SpaceID)
	if err != nil {
		return err
	}
	var warnings []run.Event
	err = durable.RetryWhileFull(ctx, func() (err error) {
		warnings, err = h.prepare(ctx, space, &r)
		return err
	})
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if err != nil {
		if _, built := h.Trees.Lookup(space.ID); !built || space.Moved {
			if shunned, err := h.Hosts.Reassign(ctx, r); shunned || err != nil {
				return err
			}
		}
		return run.Failf(run.SandboxInfrastructure, "The space could not be set up: %v", err)
	}
	for i, remote := range r.Remotes {
		if r.Remotes[i].PullRequests, err = h.Forge.OpensPullRequests(ctx, r.ActingUserID, remote.Upstream); err != nil {
			return err
		}
	}
	return h.DB.Write(ctx, func(tx *store.Tx) error {
		if err := h.settle(ctx, tx, space); err != nil {
			return err
		}
		if err := tx.Append(ctx, runID, warnings...); err != nil && !errors.Is(err, store.ErrStale) {
			return err
		}
		_, err := tx.UpdateRun(ctx, runID, func(stored *run.Run) {
			stored.Host, stored.Sandbox, stored.WorktreeBackend, stored.LogPath = h.Host, h.Box.Name(), h.Trees.Backend(), shim.JournalPath(h.folder(r.ID).shim())
			stored.Remotes, stored.Situation = r.Remotes, r.Situation
			stored.Limits = h.Limits.For(r)
		})
		return err
	})
}

// Capture builds a new space now if it is to have a checkout's uncommitted changes, which may be gone by the time that it has a run.
// What goes wrong is left for that run to meet, and report.
func (h *Runner) Capture(ctx context.Context, spaceID, userID string) {
	space, err := h.DB.Space(ctx, spaceID)
	if _, built := h.Trees.Lookup(spaceID); err != nil || built || !slices.ContainsFunc(space.Repos, func(s run.Source) bool { return s.IncludeChanges }) {
		return
	}
	if space, err = h.claim(ctx, spaceID); err == nil && space.Host == h.Host {
		// No run holds the space, so it can be deleted while its setup command runs.
		ctx, cancel := h.untilDeleted(ctx, spaceID)
		defer cancel()
		ctx, sources := fetching(ctx, forgeauth.Actor{UserID: userID}, space)
		_, _ = h.Trees.Provision(ctx, spaceID, sources)
	}
}

func (h *Runner) claim(ctx context.Context, spaceID string) (space run.Space, err error) {
	err = h.DB.Write(ctx, func(tx *store.Tx) error {
		if space, err = tx.LockSpace(ctx, spaceID); err != nil || space.Host != "" {
			return err
		}
		space.Host = h.Host
		return tx.PutSpace(ctx, space)
	})
	return space, err
}

// prepare does the work on disk, and notes in r what each worktree's origin stands for.
// It tells the agent what the worktrees lack, and returns the same as events for the user.
func (h *Runner) prepare(ctx context.Context, space run.Space, r *run.Run) (warnings []run.Event, err error) {
	defer metrics.Provision.Time()()
	if err := h.Fit(); err != nil {
		return nil, err
	}
	folder, _ := h.Trees.Lookup(space.ID)
	if !r.Subagent() { // whose worktrees are in use by its parent
		if folder, r.Situation, err = h.build(ctx, space, *r); err != nil {
			return nil, err
		}
	}
	for _, warning := range folder.Warnings {
		warnings = append(warnings, run.Debug("worktreeIncomplete", "%s", warning))
		if !strings.Contains(r.Situation, warning) { // this step may be repeated
			r.Situation = strings.TrimSpace(r.Situation + "\n" + warning)
		}
	}
	for _, tree := range folder.Trees {
		// A source that has since been moved or deleted leaves the worktree with no origin, and is no reason to stop.
		if upstream, _ := gitgate.Upstream(ctx, tree.Location); upstream != "" {
			r.Remotes = append(r.Remotes, run.Remote{Name: tree.Name, Upstream: upstream})
		}
	}
	return warnings, nil
}

// build gives a space its worktrees, with the work of a run's dependencies, and words what the agent must know of that.
func (h *Runner) build(ctx context.Context, space run.Space, r run.Run) (folder worktree.Space, situation string, err error) {
	ctx, sources := fetching(ctx, forgeauth.Actor{RunID: r.ID, UserID: r.ActingUserID}, space)
	if situation, err = h.arrive(ctx, space); err != nil {
		return folder, "", err
	}
	if folder, err = h.Trees.Provision(ctx, space.ID, sources); err != nil {
		return folder, "", err
	}
	powerCut, err := h.takeInPowerCut(ctx, space.ID)
	if err != nil {
		return folder, "", err
	}
	situation = strings.TrimSpace(situation + "\n" + powerCut)
	others, err := h.gather(ctx, r.Terms.Absorb)
	if err != nil || len(others) == 0 {
		return folder, cmp.Or(situation, r.Situation), err
	}
	merged, err := h.Trees.Absorb(ctx, space.ID, others, r.Terms.Author)
	return folder, strings.TrimSpace(situation + "\n" + merged), err
}

// Refresh makes the worktrees of a space that is held anew from their sources, and words that for the conversation.
func (h *Runner) Refresh(ctx context.Context, space run.Space, userID string) (string, error) {
	if err := cmp.Or(h.Fit(), h.Room()); err != nil {
		return "", err
	}
	for i := range space.Repos {
		space.Repos[i].Pin = run.Pin{}
	}
	ctx, sources := fetching(ctx, forgeauth.Actor{UserID: userID}, space)
	folder, err := h.Trees.Refresh(ctx, space.ID, sources)
	if err == nil {
		err = h.DB.Write(ctx, func(tx *store.Tx) error { return h.settle(ctx, tx, space) })
	}
	if err == nil {
		err = h.checkpoint(ctx, h.Trees.Save, space.ID, dispatchAuthor, nil, noteRefresh)
	}
	if err != nil {
		return "", err
	}
	var heads []string
	for _, tree := range folder.Trees {
		heads = append(heads, fmt.Sprintf("%s is at %.12s", tree.Name, tree.Base))
	}
	return "The worktrees were made anew from their sources: " + strings.Join(heads, ", ") + ". What was read or changed in them before is out of date.", nil
}
