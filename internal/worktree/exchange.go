package worktree

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/git"
	"github.com/dispatch/dispatch/internal/platform/lfs"
	"github.com/dispatch/dispatch/internal/worktree/branch"
	"github.com/dispatch/dispatch/internal/worktree/merge"
	"github.com/dispatch/dispatch/internal/worktree/source"
)

// Exchange is a temporary bare repo in which saved work meets the branches of its upstream. No agent can write to it.
type Exchange struct {
	// Dir is the repo's folder.
	Dir string
	// Saved is the work, and Branch the one that its space started on.
	Saved  run.Work
	Branch string
	// Work has its Repo, Head and Commit filled in.
	Work branch.Work

	m       *Manager
	spaceID string
	repo    repo
	scratch string
}

// OpenExchange opens an exchange with the work on one repo that is saved under an id. The caller closes it.
func (m *Manager) OpenExchange(ctx context.Context, saveID, name string) (*Exchange, error) {
	mf, err := m.savedRun(saveID)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(mf.Repos, func(r repo) bool { return r.Work.Name == name })
	if i < 0 {
		return nil, run.Invalidf("the saved work has no repo %q", name)
	}
	return m.openExchange(ctx, mf.Space, mf.Repos[i])
}

// OpenSpaceExchange is OpenExchange with a space's latest work.
func (m *Manager) OpenSpaceExchange(ctx context.Context, spaceID, name string) (*Exchange, error) {
	r, err := m.findRepo(spaceID, name)
	if err != nil {
		return nil, err
	}
	return m.openExchange(ctx, spaceID, r)
}

func (m *Manager) openExchange(ctx context.Context, spaceID string, r repo) (*Exchange, error) {
	if r.Work.Base == "" {
		return nil, run.Invalidf("%s had no commit when the space was made, so there is no branch to merge into: push a first commit, and start again", r.Work.Name)
	}
	scratch, err := m.bin.Scratch()
	if err != nil {
		return nil, err
	}
	x := &Exchange{Dir: filepath.Join(scratch, "exchange.git"), Saved: r.Work, Branch: r.Branch, m: m, spaceID: spaceID, repo: r, scratch: scratch}
	x.Work = branch.Work{Repo: git.Bare(x.Dir), Head: r.Work.Head}
	var borrowed []string
	if stored := filepath.Join(m.storeDir(spaceID, r), "objects"); source.IsRealDir(stored) {
		borrowed = append(borrowed, stored)
	}
	err = m.mirrors.InitBare(ctx, r.Mirror, x.Dir, borrowed...)
	if err == nil {
		x.Work.Commit, err = branch.AgentCommit(ctx, x.Work.Repo, r.Work.Head, r.State.Commit)
	}
	if err != nil {
		x.Close()
		return nil, fmt.Errorf("read the saved work on %s: %w", r.Work.Name, err)
	}
	return x, nil
}

// Close deletes the exchange.
func (x *Exchange) Close() { x.m.bin.Release(x.scratch) }

// LFS returns where the Git LFS objects of the saved work are.
func (x *Exchange) LFS(ctx context.Context) ([]lfs.Source, error) {
	archive, err := lfs.OpenArchive(ctx, x.m.store(x.spaceID, x.repo), x.repo.Git.LFS)
	if err != nil {
		return nil, err
	}
	return []lfs.Source{archive.Source(ctx)}, nil
}

// Intake says how a tree is brought up to date with commits of an exchange.
type Intake struct {
	// Key is the same when an intake is repeated.
	Key    string
	Author run.GitIdentity
	// Start has the tree's files as they are. It becomes the tree's commit, so that nothing is left uncommitted.
	Start string
	// Head is the branch's commit. With Replace the tree moves there, and otherwise merges it.
	Head    string
	Replace bool
	// Base, if set, is the commit of the branch BaseName, which is merged last.
	Base, BaseName string
}

// TakeIn brings commits of the exchange into its space's tree. No agent may be running. A merge that conflicts is left in
// progress, and the report tells the agent so. Like Absorb, it happens whole or not at all, and only once.
func (x *Exchange) TakeIn(ctx context.Context, intake Intake) (report string, err error) {
	m := x.m
	release, err := m.lockForWork(ctx, x.spaceID)
	if err != nil {
		return "", err
	}
	defer release()
	mf, _, err := m.currentManifest(x.spaceID)
	if err != nil {
		return "", err
	}
	if report, done := mf.Absorbed[intake.Key]; done {
		return report, nil
	}
	// These commits have been through the user's git filters already.
	if err := m.noteForeign(ctx, x.spaceID, x.repo, strings.Fields(intake.Start+" "+intake.Head+" "+intake.Base)); err != nil {
		return "", fmt.Errorf("record the branch's commits: %w", err)
	}
	_, err = m.replace(x.spaceID, func(scratch, next string) (manifest, error) {
		work := filepath.Join(next, workFolder)
		launch := m.readOnlyLauncher(mf, scratch, work)
		if err := m.copyTrees(ctx, launch, mf.Space, work, nil); err != nil {
			return mf, err
		}
		if err := git.ClearLocks(work, filepath.Join(x.Saved.Name, ".git")); err != nil {
			return mf, fmt.Errorf("clear git's locks in %s: %w", x.Saved.Name, err)
		}
		tree := git.Through(launch, filepath.Join(work, x.Saved.Name)).With("GIT_DIR=.git", "GIT_LFS_SKIP_SMUDGE=1")
		var err error
		report, err = x.update(ctx, tree.As(intake.Author.Name, intake.Author.Email), intake)
		if mf.Absorbed == nil {
			mf.Absorbed = map[string]string{}
		}
		mf.Absorbed[intake.Key] = report
		return mf, err
	})
	return report, err
}

// update does the git part of TakeIn, in a copy of the tree.
func (x *Exchange) update(ctx context.Context, tree git.Git, intake Intake) (string, error) {
	known := []string{x.Saved.Base, x.repo.Origin.Commit}
	if err := x.Work.Repo.Transfer(ctx, tree, []string{intake.Start, intake.Head, intake.Base}, known); err != nil {
		return "", fmt.Errorf("copy the branch's commits: %w", err)
	}
	if intake.Base != "" {
		// A save looks for "fetch" in this ref's log, to tell the base branch's changes from the agent's.
		if err := tree.Run(ctx, "update-ref", "--create-reflog", "-m", "fetch", "refs/remotes/origin/"+intake.BaseName, intake.Base); err != nil {
			return "", err
		}
	}
	unfinished, err := tree.Commit(ctx, "MERGE_HEAD")
	if err != nil {
		return "", err
	}
	if unfinished != "" {
		return fmt.Sprintf("In %q, an earlier merge is still in progress. Finish and commit it, and then run `git merge %s`.",
			x.Saved.Name, strings.TrimSpace(intake.Head+" "+intake.Base)), nil
	}
	// This changes no file.
	if err := tree.Run(ctx, "reset", "--quiet", "--mixed", intake.Start); err != nil {
		return "", err
	}
	// Git refuses the move if it would overwrite a file that no save has. A merge then tells the agent what is in the way.
	replaced := intake.Replace && tree.Run(ctx, "reset", "--quiet", "--keep", intake.Head) == nil
	var report []string
	var heads []merge.Head
	if replaced {
		report = append(report, fmt.Sprintf("In %q, your branch is now at %.10s, as the pull request has it. People may have changed it: read `git log`.", x.Saved.Name, intake.Head))
	} else {
		heads = append(heads, merge.Head{Label: "the pull request's branch", Commit: intake.Head, Known: []string{intake.Head}, Store: x.Work.Repo})
	}
	if intake.Base != "" {
		heads = append(heads, merge.Head{Label: "the base branch", Commit: intake.Base, Known: []string{intake.Base}, Store: x.Work.Repo})
	}
	merged, err := merge.All(ctx, tree, x.Saved.Name, heads)
	return strings.Join(append(report, merged...), "\n"), err
}
