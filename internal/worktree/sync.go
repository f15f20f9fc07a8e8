package worktree

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/git"
	"github.com/dispatch/dispatch/internal/worktree/rebase"
	"github.com/dispatch/dispatch/internal/worktree/snapshot"
)

// SyncJob says what Sync is to do.
type SyncJob struct {
	run.SyncRequest
	// ID is what LastSync knows this sync by.
	ID string
	// Sources are those of the space's trees, in their order.
	Sources []run.Source
	// Credit is for the commit that holds the uncommitted work.
	Credit Credit
}

// Sync rebases a space's work, committed and uncommitted, on newer commits of its sources, which become its bases. The space must have
// been saved, and no agent may have run since. Conflicts are left in the files, as by a merge.
//
// The whole result is worked out from the save, on the host, and is on disk before any tree changes. It takes effect with one write of
// the space's latest manifest. A failure before that changes nothing. After it, finishSync brings the trees up to date, now or
// when the space is next used. Only the files that differ are written, so ignored files and build caches stay as they are.
func (m *Manager) Sync(ctx context.Context, spaceID string, job SyncJob) error {
	release, err := m.lockForWork(ctx, spaceID)
	if err != nil {
		return err
	}
	defer release()
	mf, _, err := m.currentManifest(spaceID)
	if err != nil {
		return err
	}
	if _, built := m.Lookup(spaceID); built {
		if err := m.moveToViews(ctx, mf); err != nil {
			return err
		}
	}
	targets, err := m.syncTargets(ctx, mf, job)
	if err != nil {
		return err
	}
	before := mf.digest()
	sync := &run.Sync{ID: job.ID}
	since := m.lastSynced(spaceID)
	for i, r := range mf.Repos {
		target, wanted := targets[r.Work.Name]
		if !wanted {
			continue
		}
		mf.Repos[i].Branch = cmp.Or(target.layout.Branch, r.Branch)
		if target.layout.Commit == r.Work.Base {
			continue
		}
		moved, err := m.rebaseRepo(ctx, mf, mf.Repos[i], target, job.Credit)
		if err != nil {
			return err
		}
		if err := m.syncStore(spaceID, moved.repo, since); err != nil {
			return err
		}
		mf.Repos[i] = moved.repo
		mf.Unfinished = append(mf.Unfinished, moved.update)
		sync.Repos = append(sync.Repos, moved.report)
	}
	if len(sync.Repos) > 0 {
		mf.LastSync = sync
	}
	if mf.digest() == before {
		return nil
	}
	if err := m.markUsed(mf); err != nil {
		return fmt.Errorf("mark the mirrors as used: %w", err)
	}
	if err := writeManifestDurably(m.latestFile(spaceID), mf); err != nil {
		return fmt.Errorf("record the sync: %w", err)
	}
	return m.finishSync(context.WithoutCancel(ctx), spaceID)
}

// LastSync returns the last sync that moved a base of the space, or nil. One is known here from the moment that it takes effect.
func (m *Manager) LastSync(spaceID string) (*run.Sync, error) {
	mf, _, err := m.currentManifest(spaceID)
	return mf.LastSync, err
}

// Bases lists the base of each of a space's trees. It is empty if this host has never built the space.
func (m *Manager) Bases(spaceID string) ([]run.Base, error) {
	mf, _, err := m.currentManifest(spaceID)
	var bases []run.Base
	for _, r := range mf.Repos {
		if r.Parent == "" {
			bases = append(bases, r.base())
		}
	}
	return bases, err
}

func (r repo) base() run.Base {
	return run.Base{Name: r.Work.Name, Location: r.Work.Location, Branch: r.Branch, Commit: r.Work.Base, HasWork: r.Work.Changed()}
}

// movedRepo is a repo on its new base, whose tree has yet to follow.
type movedRepo struct {
	repo   repo
	update treeUpdate
	report run.RepoSync
}

// rebaseRepo works out a repo's state on a new base, and puts the objects of that into its store.
func (m *Manager) rebaseRepo(ctx context.Context, mf manifest, old repo, target syncTarget, credit Credit) (movedRepo, error) {
	if err := m.refuseUnsettledTree(mf.Space, old); err != nil {
		return movedRepo{}, err
	}
	scratch, err := m.bin.Scratch()
	if err != nil {
		return movedRepo{}, err
	}
	defer m.bin.Release(scratch)
	objects, err := m.openWorkbench(ctx, mf.Space, old, scratch)
	if err != nil {
		return movedRepo{}, err
	}
	onto := target.layout.Commit
	result := rebase.Result{Commit: onto, Merged: rebase.Merged{Tree: onto + "^{tree}"}}
	if old.State.Head != "" {
		result, err = objects.Rebase(ctx, rebase.Job{Onto: onto, Work: old.Work, Commit: old.State.Commit, Head: old.State.Head})
		if err != nil {
			return movedRepo{}, err
		}
	}
	state, err := rebasedState(ctx, objects.Git, old, onto, result, credit)
	if err != nil {
		return movedRepo{}, err
	}

	moved := movedRepo{repo: old.onBase(target, state, result.Conflicts)}
	if moved.update, err = m.planTreeUpdate(ctx, objects.Git, old, moved.repo, result); err != nil {
		return movedRepo{}, err
	}
	made := append([]string{state.Head}, moved.update.Needs...)
	if err := keepCommits(ctx, objects.Git, m.storeDir(mf.Space, old), made, append(old.ownTips(), onto, old.Work.Base, old.Origin.Commit)); err != nil {
		return movedRepo{}, fmt.Errorf("store the rebased work: %w", err)
	}
	if err := m.publish(ctx, mf.Space, &moved.repo, m.storeDir(mf.Space, old), lfsFolderIn(scratch), old.Work.LeftOut, credit); err != nil {
		return movedRepo{}, err
	}
	if _, err := m.mirrors.OpenView(ctx, old.Mirror, target.layout); err != nil {
		return movedRepo{}, err
	}
	if err := m.supplyBaseLFS(ctx, mf, &moved); err != nil {
		return movedRepo{}, fmt.Errorf("get the LFS objects of the new base: %w", err)
	}
	moved.report, err = describeSync(ctx, objects.Git, old, moved.repo, result)
	return moved, err
}

// rebasedState returns the snapshot of rebased work. The branches that stood at the old base or at the agent's last commit move along,
// and the others stay where they are.
func rebasedState(ctx context.Context, objects git.Git, old repo, onto string, result rebase.Result, credit Credit) (snapshot.Snapshot, error) {
	state := snapshot.Snapshot{Refs: old.State.Refs}
	state.Commit = result.Commit
	state.Branches = map[string]string{}
	for name, commit := range old.State.Branches {
		switch commit {
		case old.Work.Base:
			commit = onto
		case old.State.Commit:
			commit = result.Commit
		}
		state.Branches[name] = commit
	}
	if state.Branch != "" {
		state.Branches[state.Branch] = result.Commit
	}

	p := publisher{store: objects, credit: credit}
	_, allCommitted, err := objects.Ask(ctx, "diff-tree", "--quiet", result.Commit, result.Tree)
	if err != nil {
		return state, err
	}
	state.Head = result.Commit
	if allCommitted {
		return state, nil
	}
	state.Screened = true
	state.Head, err = p.commit(ctx, result.Tree, run.UncommittedSubject, old.State.Head, result.Commit)
	return state, err
}

// onBase returns the record of a repo whose work has been rebased. Its history starts afresh: later saves descend from the new base,
// and not from the saves before the sync.
func (r repo) onBase(target syncTarget, state snapshot.Snapshot, conflicts []string) repo {
	r.Work.Base = target.layout.Commit
	r.Work.Conflicts = slices.Clone(r.Work.Conflicts)
	for _, path := range conflicts {
		r.Work.Conflicts = append(r.Work.Conflicts, run.QuotePath(path))
	}
	r.State = state
	r.Origin = target.layout.Origin
	r.View = r.startView()
	r.Seal = ""
	r.Setup = target.setup
	r.Overrides = target.overrides
	published := map[string]string{}
	maps.Copy(published, r.Published)
	published[publishedHead] = r.Work.Base
	r.Published = published
	return r
}

func describeSync(ctx context.Context, objects git.Git, old, moved repo, result rebase.Result) (report run.RepoSync, err error) {
	report = run.RepoSync{Base: moved.base(), From: old.Work.Base, Setup: moved.Setup}
	for _, path := range result.Conflicts {
		report.Conflicts = append(report.Conflicts, run.QuotePath(path))
	}
	for _, commit := range result.Uncommitted {
		report.Uncommitted = append(report.Uncommitted, run.Headline(commit.Subject(), 72))
	}
	if report.Gained, err = objects.Count(ctx, []string{moved.Work.Base}, []string{old.Work.Base}); err != nil {
		return report, err
	}
	report.Lost, err = objects.Count(ctx, append([]string{old.Work.Base}, old.Work.Upstream...), []string{moved.Work.Base})
	return report, err
}

// stillConflicted returns those of the paths that a sync left in conflict which still have its markers in a commit.
func stillConflicted(ctx context.Context, store git.Git, commit string, paths []string) ([]string, error) {
	if len(paths) == 0 || commit == "" {
		return nil, nil
	}
	args := []string{"--literal-pathspecs", "grep", "-l", "-z", "-E", rebase.MarkerPattern, commit, "--"}
	for _, path := range paths {
		args = append(args, run.UnquotePath(path))
	}
	found, _, err := store.Ask(ctx, args...)
	var marked []string
	for name := range strings.FieldsFuncSeq(found, func(r rune) bool { return r == 0 }) {
		marked = append(marked, run.QuotePath(strings.TrimPrefix(name, commit+":")))
	}
	return marked, err
}
