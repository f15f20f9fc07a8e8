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
	"github.com/dispatch/dispatch/internal/worktree/source"
)

// Space is a space's place on disk.
type Space struct {
	// Root is the space's folder. Callers may keep their own folders in it, except for "work", "next" and "cache",
	// but no agent may write to it.
	Root string
	// Dir is the working directory: the one tree, or else the folder that holds them all.
	Dir   string
	Trees []Tree
	// ReadOnly is what a sandbox must mount for git to work in the trees.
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
}

// Lookup returns a space that has a folder.
func (m *Manager) Lookup(spaceID string) (Space, bool) {
	if checkID(spaceID) != nil {
		return Space{}, false
	}
	mf, found, err := readManifest(filepath.Join(m.root(spaceID), manifestFile))
	if !found || err != nil {
		return Space{}, false
	}
	return m.describe(mf), true
}

func (m *Manager) describe(mf manifest) Space {
	root := m.root(mf.Space)
	space := Space{Root: root, Dir: filepath.Join(root, workFolder)}
	for _, r := range mf.Repos {
		if objects := m.borrowed(r); !slices.Contains(space.ReadOnly, objects) {
			space.ReadOnly = append(space.ReadOnly, objects)
		}
		if r.Git.Warning != "" {
			space.Warnings = append(space.Warnings, r.Work.Name+": "+r.Git.Warning)
		}
		if r.Parent == "" {
			space.Trees = append(space.Trees, Tree{
				Name: r.Work.Name, Path: filepath.Join(space.Dir, r.Work.Name),
				Location: r.Work.Location, Base: r.Work.Base, Branch: r.Branch,
			})
		}
	}
	if len(space.Trees) == 1 {
		space.Dir = space.Trees[0].Path
	}
	return space
}

// Provision returns a space that is ready for an agent; none may be running in it. Sources count
// only the first time: after that the space is as it was left, or is rebuilt from its saved work.
// A space appears whole or not at all.
func (m *Manager) Provision(ctx context.Context, spaceID string, sources []run.Source) (Space, error) {
	release, err := m.takeSpace(ctx, spaceID)
	if err != nil {
		return Space{}, err
	}
	defer release()
	mf, known, err := m.current(spaceID)
	if err != nil {
		return Space{}, err
	}
	if _, ok := m.Lookup(spaceID); ok {
		if err := m.moveToViews(ctx, mf); err != nil {
			return Space{}, err
		}
		return m.describe(mf), m.mend(ctx, mf)
	}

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
	if known {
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
			return Space{}, err
		}
	}
	if err := writeJSON(filepath.Join(root, manifestFile), mf); err != nil {
		return Space{}, err
	}
	// A folder with no manifest can only hold what a caller put there after Remove.
	if source.IsRealDir(filepath.Join(m.root(spaceID), workFolder)) {
		return Space{}, fmt.Errorf("%s has trees but no readable %s: move the folder away", m.root(spaceID), manifestFile)
	}
	if err := m.bin.Discard(m.root(spaceID)); err != nil {
		return Space{}, err
	}
	if err := os.Rename(root, m.root(spaceID)); err != nil {
		return Space{}, err
	}
	if err := m.finishSetup(ctx, mf); err != nil {
		return Space{}, errors.Join(err, m.bin.Discard(m.root(spaceID)))
	}
	return m.describe(mf), nil
}

// mend undoes what would break the next run: locks that a killed git left, a deleted tree or .git,
// and a setup that was cut short.
func (m *Manager) mend(ctx context.Context, mf manifest) error {
	b := &builder{Manager: m, spaceID: mf.Space, work: filepath.Join(m.root(mf.Space), workFolder)}
	for i, r := range mf.Repos {
		dir := filepath.Join(b.work, r.Work.Name)
		_, noRepo := os.Lstat(filepath.Join(dir, ".git", "HEAD"))
		var err error
		switch {
		case noRepo == nil && source.IsRealDir(dir):
			err = git.ClearLocks(dir, ".git")
		case r.Parent != "":
			// A submodule may have been removed on purpose.
		case source.IsRealDir(dir):
			err = b.rebuildGitDir(ctx, r)
		default:
			mf.Repos[i].SetupDue = r.Setup != ""
			if err = writeJSON(filepath.Join(m.root(mf.Space), manifestFile), mf); err == nil {
				err = b.rebuild(ctx, family(mf.Repos, r))
			}
		}
		if err != nil {
			return err
		}
	}
	return m.finishSetup(ctx, mf)
}
