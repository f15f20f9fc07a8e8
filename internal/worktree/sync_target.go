package worktree

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/durable"
	"github.com/dispatch/dispatch/internal/platform/git"
	"github.com/dispatch/dispatch/internal/worktree/mirror"
	"github.com/dispatch/dispatch/internal/worktree/rebase"
)

// syncTarget is the new base of one repo.
type syncTarget struct {
	layout mirror.Layout
	// setup and overrides take the place of the repo's own, since the new base may have other settings.
	setup     string
	overrides mirror.Overrides
}

// syncTargets fetches the commits that a sync is to rebase on into the mirrors, and returns them by the repo's name.
func (m *Manager) syncTargets(ctx context.Context, mf manifest, job SyncJob) (map[string]syncTarget, error) {
	trees := m.describe(mf).Trees
	var names []string
	for _, tree := range trees {
		names = append(names, tree.Name)
	}
	switch {
	case len(trees) != len(job.Sources):
		return nil, fmt.Errorf("the space has %d worktrees for %d repos", len(trees), len(job.Sources))
	case job.Repo != "" && !slices.Contains(names, job.Repo):
		return nil, run.Invalidf("the space has no repo %q: choose among %s", run.Headline(job.Repo, 80), strings.Join(names, ", "))
	case job.Repo == "" && job.Onto != "" && len(trees) > 1:
		return nil, run.Invalidf("the space has several repos: say with --only which of %s is to go onto %q", strings.Join(names, ", "), run.Headline(job.Onto, 80))
	}
	targets := map[string]syncTarget{}
	for i, tree := range trees {
		if job.Repo != "" && job.Repo != tree.Name {
			continue
		}
		if err := m.addTargets(ctx, targets, withSubmodules(mf.Repos, tree.repo), job.Sources[i], job.Onto); err != nil {
			return nil, err
		}
	}
	return targets, nil
}

// addTargets adds the new bases of one tree and its submodules. repos has the tree's own first.
func (m *Manager) addTargets(ctx context.Context, targets map[string]syncTarget, repos []repo, src run.Source, onto string) error {
	top := repos[0]
	wanted := run.Source{Location: top.Work.Location, Ref: onto, Setup: src.Setup}
	if onto == "" && top.Branch != "" && !top.Pull {
		wanted.Ref = "refs/heads/" + top.Branch
	} else if onto == "" {
		wanted.Ref = src.Ref
	}
	var p plan
	if _, err := m.planRepo(ctx, &p, wanted, "", top.Work.Name, 0); err != nil {
		if onto == "" && run.IsInvalid(err) {
			return fmt.Errorf("%w; to sync with another branch, give --onto", err)
		}
		return err
	}
	if p.parts[0].layout.Commit == "" {
		return nil
	}
	for _, r := range repos {
		if err := m.fetchBase(ctx, &r); err != nil {
			return fmt.Errorf("fetch the commit that %s is based on: %w", r.Work.Name, err)
		}
		if r.Parent != "" {
			moves, err := m.submoduleMoves(ctx, repos, targets, r)
			if err != nil {
				return err
			}
			if !moves {
				continue
			}
		}
		i := slices.IndexFunc(p.parts, func(part repoPlan) bool { return part.name == r.Work.Name && part.mirror == r.Mirror })
		if i < 0 {
			return run.Invalidf("the new base no longer has %s, or has it from another place, which a sync cannot follow: "+
				"take the work with `dispatch land` or `dispatch fetch`, and start a new space", r.Work.Name)
		}
		targets[r.Work.Name] = syncTarget{layout: p.parts[i].layout}
	}
	target, err := m.withSettings(ctx, top, wanted, targets[top.Work.Name])
	targets[top.Work.Name] = target
	return err
}

// submoduleMoves reports whether the new base of a submodule's parent has another commit of it than the old base.
func (m *Manager) submoduleMoves(ctx context.Context, repos []repo, targets map[string]syncTarget, sub repo) (bool, error) {
	target, parentMoves := targets[sub.Parent]
	if !parentMoves {
		return false, nil
	}
	parent := repos[slices.IndexFunc(repos, func(r repo) bool { return r.Work.Name == sub.Parent })]
	_, same, err := m.mirrors.Git(parent.Mirror).Ask(ctx, "--literal-pathspecs", "diff-tree", "-r", "--quiet",
		parent.Work.Base, target.layout.Commit, "--", strings.TrimPrefix(sub.Work.Name, sub.Parent+"/"))
	if err != nil {
		return false, fmt.Errorf("compare the commits of the submodule %s: %w", sub.Work.Name, err)
	}
	if !same && sub.Work.Head != sub.Work.Base {
		return false, run.Invalidf("both the work and the new base change the submodule %s: take the work with `dispatch fetch`, and merge it yourself", sub.Work.Name)
	}
	return !same, nil
}

// withSettings adds the settings of its new base to a tree's target. A mistake in those is an error now, and not at the space's next run.
func (m *Manager) withSettings(ctx context.Context, r repo, src run.Source, target syncTarget) (syncTarget, error) {
	if len(r.Overrides) > 0 && r.Work.Base != "" {
		// A file that has been committed since replaces the uncommitted one that the space started with.
		committed, err := m.mirrors.Git(r.Mirror).Records(ctx, "diff-tree", "-r", "-z", "--name-only", r.Work.Base, target.layout.Commit)
		if err != nil {
			return target, fmt.Errorf("list the files that the new base changes: %w", err)
		}
		target.overrides = maps.Clone(r.Overrides)
		for _, name := range committed {
			delete(target.overrides, name)
		}
	}
	commit := settingsCommit(target.layout.Commit, target.layout.Origin.Commit, r.Pull)
	settings, err := m.mirrors.Setup(ctx, r.Mirror, commit, target.overrides)
	if err != nil {
		return target, err
	}
	target.setup, _, err = m.preparation(ctx, src, r.Work.Location, settings.File)
	return target, err
}

// openWorkbench makes a throwaway repo in scratch that can read a repo's saved work and its mirror.
func (m *Manager) openWorkbench(ctx context.Context, spaceID string, r repo, scratch string) (rebase.Repo, error) {
	if err := m.openStore(ctx, spaceID, r); err != nil {
		return rebase.Repo{}, err
	}
	// The history of the new base may break off at commits that the mirror fetched after the store was made.
	store := m.storeDir(spaceID, r)
	shallow, err := m.mirrors.Shallow(r.Mirror)
	if err == nil && shallow != "" {
		err = durable.WriteFile(filepath.Join(store, "shallow"), []byte(shallow))
	}
	if err != nil {
		return rebase.Repo{}, fmt.Errorf("update the shallow commits of %s: %w", r.Work.Name, err)
	}
	dir := filepath.Join(scratch, "rebase.git")
	return rebase.Repo{Git: git.Bare(dir)}, m.mirrors.InitBare(ctx, r.Mirror, dir, filepath.Join(store, "objects"))
}

// refuseUnsettledTree refuses a tree with a state that its save lacks, and that a sync would therefore destroy.
func (m *Manager) refuseUnsettledTree(spaceID string, r repo) error {
	const remedy = "have the agent see to that, or do it yourself with `dispatch takeover`"
	for _, name := range git.OperationMarkers {
		if _, err := os.Lstat(filepath.Join(m.root(spaceID), workFolder, r.Work.Name, ".git", name)); err == nil {
			return run.Invalidf("%s is in the middle of a merge, a rebase or the like, which must be finished or aborted first: %s", r.Work.Name, remedy)
		}
	}
	damaged := func(omission run.Omission) bool { return omission.Reason == run.OmittedDamaged }
	if slices.ContainsFunc(r.Work.LeftOut.Items, damaged) || r.Work.LeftOut.More > 0 {
		return run.Invalidf("too much of %s could not be saved (`dispatch show` lists it): %s", r.Work.Name, remedy)
	}
	return nil
}
