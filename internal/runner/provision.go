package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/forge"
	"github.com/dispatch/dispatch/internal/gitgate"
	"github.com/dispatch/dispatch/internal/github"
	"github.com/dispatch/dispatch/internal/run"
	"github.com/dispatch/dispatch/internal/shim"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/worktree"
)

// Provision gives a run's space its worktrees, and records this host in the run's log.
// It does nothing for a run that has been stopped, or whose space is on another host.
func (h *Runner) Provision(ctx context.Context, runID string) error {
	r, err := h.DB.Run(ctx, runID)
	if err != nil || r.Host != "" || r.Closed() || r.StoppedBy != "" {
		return err
	}
	space, err := h.claim(ctx, r.SpaceID)
	if err != nil || space.Host != h.Host {
		return err
	}
	err = h.prepare(ctx, space, &r)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if err != nil {
		return run.Failf(run.SandboxInfrastructure, "The space could not be set up: %v", err)
	}
	for i, remote := range r.Remotes {
		if r.Remotes[i].PullRequests, err = h.Forge.OpensPullRequests(ctx, r.ActingUserID, remote.Upstream); err != nil {
			return err
		}
	}
	_, err = h.DB.UpdateRun(ctx, runID, func(stored *run.Run) {
		stored.Host, stored.Sandbox, stored.WorktreeBackend, stored.LogPath = h.Host, h.Box.Name(), h.Trees.Backend(), shim.JournalPath(h.folder(r.ID).shim())
		stored.Remotes, stored.Situation = r.Remotes, r.Situation
	})
	return err
}

// Capture builds a new space now if it is to have a checkout's uncommitted changes, which may be gone by the time that it has a run.
// What goes wrong is left for that run to meet, and report.
func (h *Runner) Capture(ctx context.Context, spaceID, userID string) {
	space, err := h.DB.Space(ctx, spaceID)
	if _, built := h.Trees.Lookup(spaceID); err != nil || built || !slices.ContainsFunc(space.Repos, func(s run.Source) bool { return s.IncludeChanges }) {
		return
	}
	if space, err = h.claim(ctx, spaceID); err == nil && space.Host == h.Host {
		f := fetcher{forge.Actor{UserID: userID}, space.WorkspaceID, sourcesOf(ctx, space)}
		_, _ = h.Trees.Provision(context.WithValue(ctx, fetcherKey{}, f), spaceID, f.sources)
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
func (h *Runner) prepare(ctx context.Context, space run.Space, r *run.Run) (err error) {
	if err := h.Fit(); err != nil {
		return err
	}
	folder, _ := h.Trees.Lookup(space.ID)
	if !r.Subagent() { // whose worktrees are in use by its parent
		f := fetcher{forge.Actor{RunID: r.ID, UserID: r.ActingUserID}, space.WorkspaceID, sourcesOf(ctx, space)}
		if folder, err = h.Trees.Provision(context.WithValue(ctx, fetcherKey{}, f), space.ID, f.sources); err != nil {
			return err
		}
		if len(r.Terms.Absorb) > 0 {
			if r.Situation, err = h.Trees.Absorb(ctx, space.ID, r.Terms.Absorb, r.Terms.Author); err != nil {
				return err
			}
		}
	}
	for _, tree := range folder.Trees {
		// A source that has since been moved or deleted leaves the worktree with no origin, and is no reason to stop.
		if upstream, _ := gitgate.Upstream(ctx, tree.Location); upstream != "" {
			r.Remotes = append(r.Remotes, run.Remote{Name: tree.Name, Upstream: upstream})
		}
	}
	return nil
}

// sourcesOf is a space's repos, with a checkout's upstream in its place where a pull request is wanted.
func sourcesOf(ctx context.Context, space run.Space) []run.Source {
	sources := slices.Clone(space.Repos)
	for i, source := range sources {
		if source.IsPull() && worktree.Check(ctx, source) != nil {
			upstream, _ := gitgate.Upstream(ctx, source.Location)
			sources[i].Location = cmp.Or(upstream, source.Location)
		}
	}
	return sources
}

// fetcher is for whom the worktree manager fetches, and what.
type fetcher struct {
	forge.Actor
	workspaceID string
	sources     []run.Source
}

type fetcherKey struct{}

// authorize is the worktree manager's way to a token for a private repo.
func (h *Runner) authorize(ctx context.Context, location string) (url, token string, release func(), err error) {
	f, _ := ctx.Value(fetcherKey{}).(fetcher)
	access, err := h.Forge.Access(ctx, f.Actor, location, github.Read)
	if err == nil && access.Token == "" && !access.Ambient {
		err = h.vouch(ctx, f, location)
	}
	return access.URL, access.Token, access.Release, err
}

// vouch decides whether the server user's own git set-up may fetch a repo for a member. It may if the owner named that
// repo, or if it is public. A submodule can be any other, since whoever can push writes .gitmodules.
func (h *Runner) vouch(ctx context.Context, f fetcher, location string) error {
	workspace, err := h.DB.Workspace(ctx, f.workspaceID)
	named := slices.ContainsFunc(f.sources, func(s run.Source) bool { return s.Location == location }) ||
		slices.ContainsFunc(workspace.Repos, func(linked run.LinkedRepo) bool { return linked.Source.Location == location })
	if err != nil || named || gitgate.IsPublic(ctx, location) {
		return err
	}
	return errors.New("it is not public, so a member's run gets it only if the owner links it to the workspace, or installs the GitHub App on it")
}

// Refresh makes the worktrees of a space that is held anew from their sources, and words that for the conversation.
func (h *Runner) Refresh(ctx context.Context, space run.Space, userID string) (string, error) {
	if err := h.Fit(); err != nil {
		return "", err
	}
	for i := range space.Repos {
		space.Repos[i].Pin = run.Pin{}
	}
	f := fetcher{forge.Actor{UserID: userID}, space.WorkspaceID, sourcesOf(ctx, space)}
	folder, err := h.Trees.Refresh(context.WithValue(ctx, fetcherKey{}, f), space.ID, f.sources)
	if err != nil {
		return "", err
	}
	var heads []string
	for _, tree := range folder.Trees {
		heads = append(heads, fmt.Sprintf("%s is at %.12s", tree.Name, tree.Base))
	}
	return "The worktrees were made anew from their sources: " + strings.Join(heads, ", ") + ". What was read or changed in them before is out of date.", nil
}
