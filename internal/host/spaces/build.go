package spaces

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/gateway/forgeauth"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/worktree"
)

// Build gives a space its worktrees for a run, and merges in the work of the runs that this one depends on.
// Worktrees that exist are kept. It can be repeated.
//
// situation is a note for the agent's prompt about what has happened to the files: a move between hosts, a power cut, or a merge.
// The errors of the worktree manager are returned as they are, since the run's failure quotes them to the user.
func (m *Manager) Build(ctx context.Context, space run.Space, r run.Run) (folder worktree.Space, situation string, err error) {
	trees, sources := m.treesFor(ctx, forgeauth.Actor{RunID: r.ID, UserID: r.ActingUserID}, space)
	output := NewEventWriter(ctx, m.db, r.ID, run.CodeSetup)
	defer output.Flush()
	trees.Output = output
	moveNote, err := m.moveIn(ctx, trees, space)
	if err != nil {
		return folder, "", err
	}
	folder, err = trees.Provision(ctx, space.ID, sources)
	if err != nil {
		return folder, "", err
	}
	powerCutNote, err := m.recoverFromPowerCut(ctx, trees, space.ID)
	if err != nil {
		return folder, "", err
	}
	situation = strings.TrimSpace(moveNote + "\n" + powerCutNote)

	saveIDs, err := m.importWork(ctx, trees, r.Terms.Absorb)
	if err != nil {
		return folder, "", err
	}
	if len(saveIDs) == 0 {
		return folder, cmp.Or(situation, r.Situation), nil
	}
	mergeNote, err := trees.Absorb(ctx, space.ID, saveIDs, r.Terms.Author)
	if err != nil {
		return folder, "", err
	}
	return folder, strings.TrimSpace(situation + "\n" + mergeNote), nil
}

// Capture builds a new space at once if it is to include a checkout's uncommitted changes, since those may be gone by the time
// of its first run. It reports no error: that run builds the space again, meets the same problem, and reports it.
func (m *Manager) Capture(ctx context.Context, spaceID, userID string) {
	space, err := m.db.Space(ctx, spaceID)
	if err != nil {
		return
	}
	_, built := m.trees.Lookup(spaceID)
	wantsChanges := slices.ContainsFunc(space.Repos, func(source run.Source) bool { return source.IncludeChanges })
	if built || !wantsChanges {
		return
	}
	space, err = m.claim(ctx, spaceID)
	if err != nil {
		return
	}
	if space.Host != m.host.Name {
		return
	}
	// No run holds the space, so someone may delete it while its setup command is still running.
	ctx, cancel := m.untilDeleted(ctx, spaceID)
	defer cancel()
	trees, sources := m.treesFor(ctx, forgeauth.Actor{UserID: userID}, space)
	_, _ = trees.Provision(ctx, spaceID, sources)
}

// claim assigns a space to this host unless it has a host already, and returns the space as it then stands.
func (m *Manager) claim(ctx context.Context, spaceID string) (space run.Space, err error) {
	err = m.db.Write(ctx, func(tx *store.Tx) error {
		space, err = tx.LockSpace(ctx, spaceID)
		if err != nil {
			return err
		}
		if space.Host != "" {
			return nil
		}
		space.Host = m.host.Name
		return tx.PutSpace(ctx, space)
	})
	return space, err
}

// Refresh replaces a space's worktrees with new ones from the present state of their sources, and returns a report for the
// space's conversation. The caller must keep runs out of the space meanwhile.
func (m *Manager) Refresh(ctx context.Context, space run.Space, userID string) (string, error) {
	if err := m.host.CheckSandbox(); err != nil {
		return "", err
	}
	if err := m.host.CheckDisk(); err != nil {
		return "", err
	}
	space.Origin = nil
	for i := range space.Repos {
		space.Repos[i].Pin = run.Pin{}
	}
	trees, sources := m.treesFor(ctx, forgeauth.Actor{UserID: userID}, space)
	folder, err := trees.Refresh(ctx, space.ID, sources)
	if err != nil {
		return "", err
	}
	err = m.db.Write(ctx, func(tx *store.Tx) error { return m.CompleteMove(ctx, tx, space) })
	if err != nil {
		return "", fmt.Errorf("record the host of the space %s: %w", space.Name, err)
	}
	err = m.checkpoint(ctx, checkpoint{spaceID: space.ID, save: m.trees.Save, credit: dispatchCredit, refresh: true})
	if err != nil {
		return "", err
	}
	var heads []string
	for _, tree := range folder.Trees {
		heads = append(heads, fmt.Sprintf("%s is at %.12s", tree.Name, tree.Base))
	}
	return "The worktrees were made anew from their sources: " + strings.Join(heads, ", ") + ". What was read or changed in them before is out of date.", nil
}
