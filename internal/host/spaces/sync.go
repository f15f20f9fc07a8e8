package spaces

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/gateway/forgeauth"
	"github.com/dispatch/dispatch/internal/worktree"
)

// Sync rebases an idle space's work on the newer commits of its sources. If that leaves conflicts, or an earlier sync has left some,
// it starts a run that resolves them. Otherwise it calls no model.
func (m *Manager) Sync(ctx context.Context, space run.Space, request run.SyncRequest, caller runs.Caller) (run.SyncResult, error) {
	if err := m.checkSync(ctx, space, request, caller); err != nil {
		return run.SyncResult{}, err
	}
	release, err := m.syncs.Take(ctx, space.ID)
	if err != nil {
		return run.SyncResult{}, err
	}
	defer release()
	if err := m.concludeSync(ctx, space.ID); err != nil {
		return run.SyncResult{}, err
	}
	hold, err := m.runs.BeginSync(ctx, space.ID, caller.Name)
	if err != nil {
		return run.SyncResult{}, err
	}
	rebaseErr := m.rebase(ctx, space.ID, hold.ID, request, caller.UserID)
	// The space must be released even if the caller has gone.
	ctx = context.WithoutCancel(ctx)
	if err := errors.Join(rebaseErr, m.concludeSync(ctx, space.ID)); err != nil {
		return run.SyncResult{}, err
	}
	return m.resolveConflicts(ctx, space, hold.ID, caller)
}

// checkSync refuses a sync that this host cannot make, or that would show a member more of a repo than they may see.
func (m *Manager) checkSync(ctx context.Context, space run.Space, request run.SyncRequest, caller runs.Caller) error {
	if err := errors.Join(m.requireLocal(space), m.host.CheckSandbox(), m.host.CheckDisk()); err != nil {
		return err
	}
	if len(space.Repos) == 0 {
		return run.Invalidf("the space %s has no repo, so there is nothing to sync", space.Name)
	}
	if space.Moved {
		return run.Invalidf("the space %s is moving to this host: sync it once a run has started there", space.Name)
	}
	if request.Onto == "" || caller.UserID == run.Owner {
		return nil
	}
	workspace, err := m.db.Workspace(ctx, space.WorkspaceID)
	if err != nil {
		return fmt.Errorf("read the workspace's linked repos: %w", err)
	}
	if slices.ContainsFunc(space.Repos, func(source run.Source) bool { return !isLinked(workspace, source.Location) }) {
		return run.Invalidf("the space %s has a repo that is not linked to the workspace, so only the server's owner may choose another branch: leave out --onto", space.Name)
	}
	return nil
}

// rebase does a sync's work on disk, in a space that is held for it.
func (m *Manager) rebase(ctx context.Context, spaceID, syncID string, request run.SyncRequest, userID string) error {
	space, err := m.claim(ctx, spaceID)
	if err != nil {
		return err
	}
	if err := m.requireLocal(space); err != nil {
		return err
	}
	trees, sources := m.treesFor(ctx, forgeauth.Actor{UserID: userID}, space)
	bases, err := trees.Bases(spaceID)
	if err != nil {
		return err
	}
	if len(bases) == 0 {
		// A space without a run is pinned to the commits from when it was made, so it too has something to catch up with.
		if _, err := trees.Provision(ctx, spaceID, sources); err != nil {
			return err
		}
	}
	if err := m.Checkpoint(ctx, spaceID); err != nil {
		return fmt.Errorf("save the space before the sync: %w", err)
	}
	job := worktree.SyncJob{SyncRequest: request, ID: syncID, Sources: sources, Credit: dispatchCredit}
	writer, found, err := runs.LastWriter(ctx, m.db.Reader, spaceID)
	if err != nil {
		return err
	}
	if found {
		job.Credit = creditOf(writer)
	}
	return trees.Sync(ctx, spaceID, job)
}

// concludeSync releases a space that is held for a sync. If that has taken effect, it first records the rebased work, and tells the agents.
// The caller must have the space's lock in m.syncs, so the sync is either its own or one that a crash interrupted.
func (m *Manager) concludeSync(ctx context.Context, spaceID string) error {
	space, err := m.db.Space(ctx, spaceID)
	if err != nil {
		return fmt.Errorf("read the space: %w", err)
	}
	hold := space.TakeOver
	if hold == nil || !hold.ForSync || m.requireLocal(space) != nil {
		return nil
	}
	sync, err := m.trees.LastSync(spaceID)
	report := ""
	if sync != nil && sync.ID == hold.ID {
		report = sync.Report()
		err = m.checkpoint(ctx, checkpoint{spaceID: spaceID, save: m.trees.Save, credit: dispatchCredit, sync: sync})
	}
	return errors.Join(err, m.runs.HandBack(ctx, spaceID, *hold, report))
}

// ConcludeInterruptedSyncs releases the spaces that an earlier server was syncing when it died, so that their runs need not wait for a person.
func (m *Manager) ConcludeInterruptedSyncs(ctx context.Context) {
	spaceIDs, err := m.db.SpacesBeingSynced(ctx)
	for _, spaceID := range spaceIDs {
		err = errors.Join(err, m.awaitSync(ctx, spaceID))
	}
	if err != nil && ctx.Err() == nil {
		slog.Error("an interrupted sync could not be concluded; `dispatch sync` tries again", "error", err)
	}
}

// awaitSync returns once a space of this host is not held for a sync. It waits for one that is under way, and concludes one that is not.
func (m *Manager) awaitSync(ctx context.Context, spaceID string) error {
	release, err := m.syncs.Take(ctx, spaceID)
	if err != nil {
		return err
	}
	defer release()
	return m.concludeSync(ctx, spaceID)
}

// resolveConflicts describes the sync with the given id, and starts a run if the space's work has conflicts.
func (m *Manager) resolveConflicts(ctx context.Context, space run.Space, syncID string, caller runs.Caller) (run.SyncResult, error) {
	result := run.SyncResult{Summary: "The space " + space.Name + " is up to date."}
	sync, err := m.trees.LastSync(space.ID)
	if err != nil {
		return result, err
	}
	last, _, err := m.db.LastProvisioned(ctx, space.ID)
	if err != nil {
		return result, fmt.Errorf("find the last run of the space %s: %w", space.Name, err)
	}
	switch recorded := last.LastSync(); {
	case sync == nil:
	case sync.ID == syncID:
		result.Summary = sync.Summary()
		result.Repos = sync.Repos
	case recorded == nil || recorded.ID != sync.ID:
		sync = nil // The work has changed since that sync, so only its markers tell what is still unresolved.
	}
	work, err := m.trees.LastSaved(space.ID)
	if err != nil {
		return result, fmt.Errorf("read the space's last save: %w", err)
	}
	result.Conflicts = run.Unresolved(work, sync)
	if len(result.Conflicts) == 0 {
		if len(result.Repos) > 0 && last.Check != nil && slices.ContainsFunc(work, run.Work.Changed) {
			result.Summary += "\nThe check has not been run on the new base."
		}
		return result, nil
	}
	if len(result.Repos) == 0 {
		result.Summary += " An earlier sync has left conflicts in " + run.ListPaths(result.Conflicts) + "."
	}
	writer, found, err := runs.LastWriter(ctx, m.db.Reader, space.ID)
	if err != nil {
		return result, err
	}
	if !found {
		return result, nil // The conflicts are in changes that were carried over. The space's first agent is told of them.
	}
	resolution, err := m.runs.StartResolution(ctx, writer, result.Conflicts, caller)
	if err != nil {
		return result, fmt.Errorf("%s No run could be started for that (%w): mend this, and sync again", strings.ReplaceAll(result.Summary, "\n", " "), err)
	}
	result.Run = &resolution.Log
	return result, nil
}

// Bases lists the commits on which a space's repos are based. It is empty unless this host has built the space, and still has it.
func (m *Manager) Bases(space run.Space) ([]run.Base, error) {
	if !m.hasLatestFiles(space) {
		return nil, nil
	}
	return m.trees.Bases(space.ID)
}
