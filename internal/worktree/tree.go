package worktree

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/worktree/index"
	"github.com/dispatch/dispatch/internal/worktree/lfs"
	"github.com/dispatch/dispatch/internal/worktree/reflink"
	"github.com/dispatch/dispatch/internal/worktree/snapshot"
	"github.com/dispatch/dispatch/internal/worktree/source"
)

// draft is a tree that no space has yet.
type draft struct {
	// dir holds the tree, under treeName.
	dir   string
	plan  plan
	repos []repo
	// setUp is true once the setup command has run in it. From then on git on the host must keep out.
	setUp bool
}

// realize makes a draft hold what a plan says, with as little work as its last plan allows.
// After an error it is good only to delete.
func (m *Manager) realize(ctx context.Context, d *draft, p plan) error {
	// LFS objects that were missing may be there by now.
	retryLFS := slices.ContainsFunc(d.repos, func(r repo) bool { return r.Git.Warning != "" }) && lfs.Installed()
	if d.plan.equal(p) && !retryLFS {
		return nil
	}
	reused, err := m.catchUp(ctx, d, p)
	if err == nil && !reused {
		err = m.bin.Discard(filepath.Join(d.dir, treeName))
	}
	if err != nil {
		return err
	}
	d.plan, d.repos, d.setUp = p, nil, false
	for i, part := range p.parts {
		l, dir := part.layout, filepath.Join(d.dir, part.name)
		r := repo{
			Work:   run.Work{Name: part.name, Location: part.location, Base: l.Commit, Head: l.Commit},
			Parent: part.parent, Mirror: part.mirror, Branch: l.Branch, State: snapshot.At(l.Commit, l.Branch), Origin: l.Origin,
		}
		r.View = r.startView()
		if !hasRoom(d.dir, r) {
			continue
		}
		if i > 0 || !reused {
			if err := errors.Join(os.RemoveAll(dir), m.mirrors.Checkout(ctx, part.mirror, l, dir)); err != nil {
				return err
			}
		}
		r.Git.Settings = part.settings
		if err := r.Git.Settings.Install(dir); err != nil {
			return err
		}
		if r.Git.Warning, err = m.fillLFS(ctx, "", r, dir); err != nil {
			return err
		}
		r.Seal = index.Seal(dir)
		d.repos = append(d.repos, r)
	}
	return carry(ctx, p.parts[0].location, filepath.Join(d.dir, treeName), p.carry)
}

// catchUp brings a draft's own repo to a new plan if it can, without submodules or carried folders.
func (m *Manager) catchUp(ctx context.Context, d *draft, p plan) (bool, error) {
	if len(d.repos) == 0 || d.setUp {
		return false, nil
	}
	tree := filepath.Join(d.dir, treeName)
	if source.IsRealDir(lfs.TreeStore(tree).Dir) {
		return false, nil // its files are not those of its commit
	}
	for _, name := range d.plan.carry {
		if err := m.bin.Discard(filepath.Join(tree, name)); err != nil {
			return false, err
		}
	}
	for _, sub := range slices.Backward(d.repos[1:]) {
		dir := filepath.Join(d.dir, sub.Work.Name)
		if err := errors.Join(m.bin.Discard(dir), os.Mkdir(dir, 0o777)); err != nil {
			return false, err
		}
	}
	return m.mirrors.CatchUp(ctx, p.parts[0].mirror, d.repos[0].Work.Base, p.parts[0].layout, tree)
}

// carry copies folders from a checkout into an untouched tree, which ignores them whatever its own rules say.
func carry(ctx context.Context, checkout, tree string, folders []string) (err error) {
	if len(folders) == 0 {
		return nil
	}
	root, err := os.OpenRoot(tree)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, root.Close()) }()
	for _, name := range folders {
		target := filepath.Join(tree, name)
		_, free := root.Lstat(name)
		if !errors.Is(free, os.ErrNotExist) || root.MkdirAll(filepath.Dir(name), 0o777) != nil || !source.IsRealDir(filepath.Dir(target)) {
			return run.Invalidf("cannot carry %q, since the tree has tracked files in its place: leave it out", name)
		}
		if err := reflink.Copy(ctx, filepath.Join(checkout, name), target); err != nil {
			return fmt.Errorf("carry %s: %w", name, err)
		}
	}
	rules, err := root.ReadFile(".git/info/exclude")
	if err != nil {
		return err
	}
	return root.WriteFile(".git/info/exclude", append(rules, ignoreRules(folders)...), 0o666)
}
