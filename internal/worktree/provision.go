package worktree

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/durable"
	"github.com/dispatch/dispatch/internal/platform/git"
	"github.com/dispatch/dispatch/internal/worktree/gitconfig"
	"github.com/dispatch/dispatch/internal/worktree/source"
)

// Space is a space's place on disk.
type Space struct {
	// Root is the space's folder. Callers may keep folders of their own in it, with any name but "work", "next", "parked" and "cache".
	// No agent may be allowed to write to Root itself.
	Root string
	// Dir is the agent's working directory: the tree if there is only one, and otherwise the folder that holds them all.
	Dir   string
	Trees []Tree
	// ReadOnly lists the object folders that a sandbox must mount for git to work in the trees.
	ReadOnly []string
	// Warnings say what the trees lacked when they were made, for the user and the agent.
	Warnings []string
}

// Tree is one repo's worktree.
type Tree struct {
	Name     string
	Path     string
	Location string
	// Base is the commit that the space started from, empty for a repo with no commits.
	Base string
	// Branch is the one that the space started on, empty if it started on none.
	Branch string
	// Git has the settings of the user's own git that the tree was given.
	Git gitconfig.Settings

	repo repo
}

// Lookup describes a space, and reports whether it has a folder on this host.
func (m *Manager) Lookup(spaceID string) (Space, bool) {
	if checkID(spaceID) != nil {
		return Space{}, false
	}
	mf, found, err := readManifest(filepath.Join(m.root(spaceID), manifestFile))
	if err != nil {
		return Space{}, false
	}
	if !found {
		return Space{}, false
	}
	return m.describe(mf), true
}

func (m *Manager) describe(mf manifest) Space {
	root := m.root(mf.Space)
	space := Space{Root: root, Dir: filepath.Join(root, workFolder)}
	for _, r := range mf.Repos {
		if objects := m.borrowedObjects(r); !slices.Contains(space.ReadOnly, objects) {
			space.ReadOnly = append(space.ReadOnly, objects)
		}
		if r.Git.Warning != "" {
			space.Warnings = append(space.Warnings, r.Work.Name+": "+r.Git.Warning)
		}
		if r.Parent == "" {
			space.Trees = append(space.Trees, Tree{
				Name: r.Work.Name, Path: filepath.Join(space.Dir, r.Work.Name),
				Location: r.Work.Location, Base: r.Work.Base, Branch: r.Branch, Git: r.Git.Settings, repo: r,
			})
		}
	}
	if len(space.Trees) == 1 {
		space.Dir = space.Trees[0].Path
	}
	return space
}

// Provision makes a space ready for an agent. No agent may be running in it.
//
// The sources are used only the first time. After that the space is as it was left or, if its folder is gone, is rebuilt
// from its saved work. A new folder is built aside and renamed into place, so it appears whole or not at all.
func (m *Manager) Provision(ctx context.Context, spaceID string, sources []run.Source) (Space, error) {
	release, err := m.lockForWork(ctx, spaceID)
	if err != nil {
		return Space{}, err
	}
	defer release()
	mf, known, err := m.currentManifest(spaceID)
	if err != nil {
		return Space{}, err
	}
	if _, ok := m.Lookup(spaceID); ok {
		if err := m.moveToViews(ctx, mf); err != nil {
			return Space{}, err
		}
		return m.describe(mf), m.repairForNextRun(ctx, mf)
	}
	return m.createSpace(ctx, spaceID, sources, mf, known)
}

// createSpace builds the folder of a space that has none: from mf if the space has saved work, and otherwise from sources.
func (m *Manager) createSpace(ctx context.Context, spaceID string, sources []run.Source, mf manifest, saved bool) (Space, error) {
	scratch, err := m.bin.Scratch()
	if err != nil {
		return Space{}, err
	}
	defer m.bin.Release(scratch)
	root := filepath.Join(scratch, "space")
	b := &builder{Manager: m, spaceID: spaceID, work: filepath.Join(root, workFolder)}
	if err := os.MkdirAll(b.work, 0o700); err != nil {
		return Space{}, err
	}
	if saved {
		err = b.resume(ctx, &mf)
	} else {
		err = b.build(ctx, sources)
		mf = manifest{Space: spaceID, Repos: b.repos}
	}
	if err != nil {
		return Space{}, err
	}
	if len(b.included) > 0 {
		if err := durable.WriteFile(filepath.Join(root, includedFile), []byte(strings.Join(b.included, "\x00"))); err != nil {
			return Space{}, fmt.Errorf("record the included changes: %w", err)
		}
	}
	if err := writeManifest(filepath.Join(root, manifestFile), mf); err != nil {
		return Space{}, fmt.Errorf("write the space's manifest: %w", err)
	}
	// The space's folder may exist without a manifest, if a caller put something there after Remove. That is safe to
	// discard. Trees are not, since they may hold work that was never saved.
	if source.IsRealDir(filepath.Join(m.root(spaceID), workFolder)) {
		return Space{}, fmt.Errorf("%s has trees but no readable %s: move the folder away", m.root(spaceID), manifestFile)
	}
	if err := m.bin.Discard(m.root(spaceID)); err != nil {
		return Space{}, err
	}
	if err := os.Rename(root, m.root(spaceID)); err != nil {
		return Space{}, fmt.Errorf("move the space into place: %w", err)
	}
	if err := m.finishSetup(ctx, mf); err != nil {
		return Space{}, errors.Join(err, m.bin.Discard(m.root(spaceID)))
	}
	return m.describe(mf), nil
}

// repairForNextRun fixes what would break a space's next run: lock files that a killed git left, a deleted tree or .git
// folder, and a setup command that was cut short.
func (m *Manager) repairForNextRun(ctx context.Context, mf manifest) error {
	b := &builder{Manager: m, spaceID: mf.Space, work: filepath.Join(m.root(mf.Space), workFolder)}
	for i, r := range mf.Repos {
		dir := filepath.Join(b.work, r.Work.Name)
		_, headErr := os.Lstat(filepath.Join(dir, ".git", "HEAD"))
		var err error
		switch {
		case headErr == nil && source.IsRealDir(dir):
			err = git.ClearLocks(dir, ".git")
		case r.Parent != "":
			// A submodule may have been removed on purpose.
		case source.IsRealDir(dir):
			err = b.rebuildGitDir(ctx, r)
		default:
			mf.Repos[i].SetupDue = r.Setup != ""
			err = writeManifest(filepath.Join(m.root(mf.Space), manifestFile), mf)
			if err == nil {
				err = b.rebuild(ctx, withSubmodules(mf.Repos, r))
			}
		}
		if err != nil {
			return err
		}
	}
	return m.finishSetup(ctx, mf)
}
