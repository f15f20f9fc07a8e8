package worktree

import (
	"context"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/git"
	"github.com/dispatch/dispatch/internal/worktree/merge"
)

// Absorb merges the saved work of other runs, in order, into those repos of a provisioned space that have the same source.
// No agent may be running. A merge that conflicts is left in progress, and the work that was still to be merged is left as
// local branches. The report tells the agent all this in plain sentences.
//
// Absorb happens whole or not at all. Once it has, another call for the same runs only returns the same report.
func (m *Manager) Absorb(ctx context.Context, spaceID string, fromRunIDs []string, author run.GitIdentity) (report string, err error) {
	release, err := m.lockForWork(ctx, spaceID)
	if err != nil {
		return "", err
	}
	defer release()
	if _, ok := m.Lookup(spaceID); !ok {
		return "", run.Invalidf("the space %s has no worktree to merge work into: provision it first", spaceID)
	}
	mf, _, err := m.currentManifest(spaceID)
	if err != nil {
		return "", err
	}
	key := strings.Join(slices.Compact(slices.Sorted(slices.Values(fromRunIDs))), " ")
	if report, done := mf.Absorbed[key]; done {
		return report, nil
	}
	heads, notes, err := m.headsToMerge(mf, fromRunIDs)
	if err != nil {
		return "", err
	}
	if len(heads) == 0 {
		return strings.Join(notes, "\n"), nil
	}
	// Git cannot resume a merge that was killed halfway, so the merges are made in a copy.
	_, err = m.replace(spaceID, func(scratch, next string) (manifest, error) {
		lines, err := m.mergeCopy(ctx, mf, heads, author, scratch, filepath.Join(next, workFolder))
		report = strings.Join(append(lines, notes...), "\n")
		if mf.Absorbed == nil {
			mf.Absorbed = map[string]string{}
		}
		mf.Absorbed[key] = report
		return mf, err
	})
	if err != nil {
		return "", err
	}
	return report, nil
}

// headsToMerge returns the heads to merge, keyed by the name of the repo that receives them. The notes tell the agent of
// runs that changed nothing, and of work on repos that the space lacks.
func (m *Manager) headsToMerge(mf manifest, runIDs []string) (heads map[string][]merge.Head, notes []string, err error) {
	heads = map[string][]merge.Head{}
	for i, runID := range runIDs {
		if slices.Contains(runIDs[:i], runID) {
			continue
		}
		from, err := m.savedRun(runID)
		if err != nil {
			return nil, nil, err
		}
		changed := slices.DeleteFunc(from.Repos, func(r repo) bool { return r.Work.Head == r.Work.Base || r.Work.Head == "" })
		if len(changed) == 0 {
			notes = append(notes, fmt.Sprintf("Run %s left no changes to merge.", runID))
		}
		for _, r := range changed {
			if target, ok := m.counterpart(mf, r); ok {
				head := merge.Head{
					Run:    runID,
					Commit: r.Work.Head,
					Known:  []string{target.Work.Base, target.Origin.Commit},
					Store:  m.store(from.Space, r),
					LFS:    r.Git.LFS,
				}
				heads[target.Work.Name] = append(heads[target.Work.Name], head)
			} else {
				notes = append(notes, fmt.Sprintf("Run %s changed %q, which this space lacks, so that work is not here.", runID, r.Work.Name))
			}
		}
	}
	return heads, notes, nil
}

// counterpart returns the space's repo that has the same source as other. If there are several, it prefers the one
// with the same name.
func (m *Manager) counterpart(mf manifest, other repo) (match repo, found bool) {
	for _, r := range mf.Repos {
		if _, present := m.repoDir(mf.Space, r); !present || r.Mirror != other.Mirror {
			continue
		}
		if !found || r.Work.Name == other.Work.Name {
			match, found = r, true
		}
	}
	return match, found
}

// mergeCopy copies the space's trees into the folder work and merges there, all inside the sandbox.
func (m *Manager) mergeCopy(ctx context.Context, mf manifest, heads map[string][]merge.Head, author run.GitIdentity, scratch, work string) ([]string, error) {
	launch := m.readOnlyLauncher(mf, scratch, work)
	if err := m.copyTrees(ctx, launch, mf.Space, work, nil); err != nil {
		return nil, err
	}
	var report []string
	// Submodules go first, so that they have the commits at which their parents will point.
	for _, r := range slices.Backward(mf.Repos) {
		if len(heads[r.Work.Name]) == 0 {
			continue
		}
		lines, err := m.mergeRepo(ctx, launch, mf.Space, r, heads[r.Work.Name], author, work)
		if err != nil {
			return nil, err
		}
		report = append(lines, report...)
	}
	return report, nil
}

// copyTrees copies a space's trees into the empty folder work, inside the sandbox. If harmless is not nil, it is no error
// that cp fails with output which that matches.
func (m *Manager) copyTrees(ctx context.Context, launch git.Launcher, spaceID, work string, harmless *regexp.Regexp) error {
	copying, err := launch(ctx, []string{"LC_ALL=C"}, "cp", "-a", filepath.Join(m.root(spaceID), workFolder)+"/.", work)
	if err != nil {
		return err
	}
	out, err := copying.CombinedOutput()
	tolerated := harmless != nil && harmless.Match(out) && ctx.Err() == nil
	if err != nil && !tolerated {
		return fmt.Errorf("copy the worktrees: %w: %s", err, run.Clip(string(out), 2048))
	}
	return nil
}

// mergeRepo merges heads into the copy of one repo in the folder work, and returns a sentence on each.
func (m *Manager) mergeRepo(ctx context.Context, launch git.Launcher, spaceID string, r repo, heads []merge.Head, author run.GitIdentity, work string) ([]string, error) {
	dir := filepath.Join(work, r.Work.Name)
	if err := m.prepareForCommits(ctx, launch, r, work); err != nil {
		return nil, err
	}
	for _, head := range heads {
		if err := m.noteForeign(ctx, spaceID, r, []string{head.Commit}); err != nil {
			return nil, fmt.Errorf("record the commits of run %s: %w", head.Run, err)
		}
		if err := copyLFSInto(ctx, launch, head.Store, head.LFS, work, dir); err != nil {
			return nil, fmt.Errorf("copy the LFS objects of run %s: %w", head.Run, err)
		}
	}
	tree := git.Through(launch, dir).With("GIT_DIR=.git").As(author.Name, author.Email)
	lines, err := merge.All(ctx, tree, r.Work.Name, heads)
	if err != nil {
		return nil, fmt.Errorf("merge work into %s: %w", r.Work.Name, err)
	}
	return lines, nil
}

// prepareForCommits makes a repo in the folder work ready to take in commits from elsewhere. No process may be using it.
func (m *Manager) prepareForCommits(ctx context.Context, launch git.Launcher, r repo, work string) error {
	if err := git.ClearLocks(work, filepath.Join(r.Work.Name, ".git")); err != nil {
		return fmt.Errorf("clear git's locks in %s: %w", r.Work.Name, err)
	}
	// Those commits may rest on shallow ones that the mirror fetched after this tree was made, so the tree
	// needs the mirror's present list of them.
	shallow, err := m.mirrors.Shallow(r.Mirror)
	if err == nil && shallow != "" {
		err = runScript(ctx, launch, shallow, nil, `cat >> "$0/.git/shallow"`, filepath.Join(work, r.Work.Name))
	}
	if err != nil {
		return fmt.Errorf("update the shallow commits of %s: %w", r.Work.Name, err)
	}
	return nil
}
