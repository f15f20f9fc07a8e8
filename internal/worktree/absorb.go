package worktree

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/git"
	"github.com/dispatch/dispatch/internal/worktree/merge"
)

// Absorb merges the saved heads of other runs, in order, into the repos of a provisioned space that
// have the same locations. No agent may be running. A merge that conflicts is left in progress, and
// the heads after it as local branches. The report tells the agent so, in plain sentences.
//
// It happens whole or not at all. Once it has, a call for the same runs only returns the same report.
func (m *Manager) Absorb(ctx context.Context, spaceID string, fromRunIDs []string, author run.GitIdentity) (report string, err error) {
	release, err := m.takeSpace(ctx, spaceID)
	if err != nil {
		return "", err
	}
	defer release()
	if _, ok := m.Lookup(spaceID); !ok {
		return "", run.Invalidf("the space %s has no worktree to merge work into: provision it first", spaceID)
	}
	mf, _, err := m.current(spaceID)
	if err != nil {
		return "", err
	}
	key := strings.Join(slices.Compact(slices.Sorted(slices.Values(fromRunIDs))), " ")
	if report, done := mf.Absorbed[key]; done {
		return report, nil
	}
	heads, notes, err := m.gather(mf, fromRunIDs)
	if err != nil || len(heads) == 0 {
		return strings.Join(notes, "\n"), err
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

// gather returns the heads to merge, by the name of the repo that takes them, and sentences on the
// runs and work that give none.
func (m *Manager) gather(mf manifest, runIDs []string) (heads map[string][]merge.Head, notes []string, err error) {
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
				head := merge.Head{Run: runID, Commit: r.Work.Head, Known: []string{target.Work.Base, target.Origin.Commit}, Store: m.store(from.Space, r), LFS: r.Git.LFS}
				heads[target.Work.Name] = append(heads[target.Work.Name], head)
			} else {
				notes = append(notes, fmt.Sprintf("Run %s changed %q, which this space lacks, so that work is not here.", runID, r.Work.Name))
			}
		}
	}
	return heads, notes, nil
}

// counterpart returns the space's repo that has other's location. Among several, the one with other's name wins.
func (m *Manager) counterpart(mf manifest, other repo) (match repo, found bool) {
	for _, r := range mf.Repos {
		if _, ok := m.present(mf.Space, r); ok && r.Mirror == other.Mirror && (!found || r.Work.Name == other.Work.Name) {
			match, found = r, true
		}
	}
	return match, found
}

// mergeCopy copies the space's trees into the folder work and merges there, all inside the sandbox.
func (m *Manager) mergeCopy(ctx context.Context, mf manifest, heads map[string][]merge.Head, author run.GitIdentity, scratch, work string) ([]string, error) {
	launch := m.confine(mf, scratch, work)
	copying, err := launch(ctx, nil, "cp", "-a", filepath.Join(m.root(mf.Space), workFolder)+"/.", work)
	if err != nil {
		return nil, err
	}
	if out, err := copying.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("copy the worktrees: %w: %s", err, run.Clip(string(out), 2048))
	}
	var report []string
	// Submodules go first, so that they have the commits at which their parents will point.
	for _, r := range slices.Backward(mf.Repos) {
		if len(heads[r.Work.Name]) == 0 {
			continue
		}
		if err := git.ClearLocks(work, filepath.Join(r.Work.Name, ".git")); err != nil {
			return nil, err
		}
		// The history under another space's work may break off at commits that were fetched after this tree was made.
		shallow, err := m.mirrors.Shallow(r.Mirror)
		if err == nil && shallow != "" {
			err = script(ctx, launch, shallow, nil, `cat >> "$0/.git/shallow"`, filepath.Join(work, r.Work.Name))
		}
		if err != nil {
			return nil, err
		}
		for _, head := range heads[r.Work.Name] {
			if err := m.noteForeign(ctx, mf.Space, r, []string{head.Commit}); err != nil {
				return nil, err
			}
			if err := lendLFS(ctx, launch, head.Store, head.LFS, work, filepath.Join(work, r.Work.Name)); err != nil {
				return nil, fmt.Errorf("copy the LFS objects of run %s: %w", head.Run, err)
			}
		}
		tree := git.Through(launch, filepath.Join(work, r.Work.Name)).With("GIT_DIR=.git").As(author.Name, author.Email)
		lines, err := merge.All(ctx, tree, r.Work.Name, heads[r.Work.Name])
		if err != nil {
			return nil, fmt.Errorf("merge work into %s: %w", r.Work.Name, err)
		}
		report = append(lines, report...)
	}
	return report, nil
}
