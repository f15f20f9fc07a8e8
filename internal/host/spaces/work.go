package spaces

import (
	"context"
	"fmt"
	"io"

	"github.com/google/uuid"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/gateway/forgeauth"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/worktree"
)

// Diff writes a run's work as a patch, or as a summary of the changed files.
// For a run that is live on this host it shows the files as they are now. For one that is live elsewhere, it shows what that host last shared.
func (m *Manager) Diff(ctx context.Context, r run.Run, userID string, options worktree.DiffOptions, w io.Writer) error {
	liveHere := r.Host == m.host.Name && r.May(run.OpActOnHost)
	if liveHere {
		if err := m.host.CheckSandbox(); err != nil {
			return err
		}
		return m.trees.Peek(ctx, r.SpaceID, options, w)
	}
	archive, err := m.archiveOf(ctx, r)
	if err != nil {
		return err
	}
	if archive == nil {
		return m.trees.Diff(ctx, r.SavedAs, options, w)
	}
	if len(options.Paths) > 0 {
		return m.diffImported(ctx, r, userID, *archive, options, w)
	}
	content := archive.Patch
	if options.Stat {
		content = archive.Stat
	}
	_, err = w.Write(content)
	return err
}

// diffImported is Diff for a part of another host's work. An archive has only the whole patch, so this needs to reach the repos.
func (m *Manager) diffImported(ctx context.Context, r run.Run, userID string, archive run.WorkArchive, options worktree.DiffOptions, w io.Writer) error {
	space, err := m.db.Space(ctx, r.SpaceID)
	if err != nil {
		return fmt.Errorf("read the run's space: %w", err)
	}
	trees, _ := m.treesFor(ctx, forgeauth.Actor{UserID: userID}, space)
	saveID := uuid.NewString()
	defer trees.Forget(saveID)
	if err := trees.Import(ctx, archive, saveID); err != nil {
		return fmt.Errorf("the work is on the host %s, and only its whole diff can be had here: %w", r.Host, err)
	}
	return trees.Diff(ctx, saveID, options, w)
}

// Bundle writes a closed run's work on one repo as a git bundle. With history, the bundle also holds every commit that the work is based on.
func (m *Manager) Bundle(ctx context.Context, r run.Run, repo string, history bool, w io.Writer) error {
	if !r.Closed() {
		return run.Invalidf("run %s is still %s, and its work is saved when it ends: `dispatch wait %[1]s`", run.ShortID(r.ID), r.Status)
	}
	archive, err := m.archiveOf(ctx, r)
	if err != nil {
		return err
	}
	work, err := workOn(r, repo)
	if err != nil {
		return err
	}
	if history {
		if r.Host != m.host.Name {
			return run.Invalidf("the history under the work of run %s is on the host %s: %s", run.ShortID(r.ID), r.Host, run.AskHost)
		}
		work.Base = "" // With no base, the bundle goes back to the repo's first commit.
		return m.trees.Bundle(ctx, r.SavedAs, work, w)
	}
	if archive == nil {
		return m.trees.Bundle(ctx, r.SavedAs, work, w)
	}
	_, err = w.Write(archive.Bundles[repo])
	return err
}

// CopyLeftOut writes a file that was left out of a run's saved work on one repo, as the run's space has it now.
func (m *Manager) CopyLeftOut(ctx context.Context, r run.Run, repo, path string, w io.Writer) error {
	work, err := workOn(r, repo)
	if err != nil {
		return err
	}
	if r.Host != m.host.Name {
		return run.Invalidf("what run %s left out is on the host %s: %s", run.ShortID(r.ID), r.Host, run.AskHost)
	}
	// Asking about a power cut has the space verified, if that is due, before any of its files is read.
	if _, err := m.trees.PowerCut(ctx, r.SpaceID); err != nil {
		return err
	}
	return m.trees.CopyLeftOut(r.SpaceID, work, path, w)
}

// workOn returns a run's work on the repo of the given name.
func workOn(r run.Run, repo string) (run.Work, error) {
	for _, work := range r.Repos {
		if work.Name == repo {
			return work, nil
		}
	}
	return run.Work{}, fmt.Errorf("repo %q: %w", repo, store.ErrNotFound)
}

// archiveOf returns the archive that holds a run's work, or nil if this host has that work on its own disk.
// It returns a refusal for the user if the work is in neither place.
func (m *Manager) archiveOf(ctx context.Context, r run.Run) (*run.WorkArchive, error) {
	id := run.ShortID(r.ID)
	switch {
	case r.SaveError != "":
		return nil, run.Invalidf("the work of run %s could not be saved (%s): it is still in the space %s, and the next run there saves it", id, r.SaveError, r.SpaceName)
	case !r.InArchive(m.host.Name):
		return nil, nil
	case r.ArchiveID == "" && !r.Closed():
		return nil, run.Invalidf("run %s is on the host %s, which has shared none of its work yet: wait, or %s", id, r.Host, run.AskHost)
	case r.ArchiveID == "":
		return nil, run.Invalidf("the work of run %s was too large to share, and is on the host %s alone: %s", id, r.Host, run.AskHost)
	}
	archive, err := m.db.Archive(ctx, r.ArchiveID)
	if err != nil {
		return nil, err
	}
	return &archive, nil
}
