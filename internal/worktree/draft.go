package worktree

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/lfs"
	"github.com/dispatch/dispatch/internal/worktree/index"
	"github.com/dispatch/dispatch/internal/worktree/mirror"
	"github.com/dispatch/dispatch/internal/worktree/reflink"
	"github.com/dispatch/dispatch/internal/worktree/snapshot"
	"github.com/dispatch/dispatch/internal/worktree/source"
)

// draft is a tree that does not belong to a space yet. It is being built, or waits in the pool.
type draft struct {
	// dir is the folder that holds the tree, under the name treeName.
	dir   string
	plan  plan
	repos []repo
	// setUp is true once the setup command has run in the tree. That command may have planted hooks or filters, so from then
	// on git may run there only inside the sandbox.
	setUp bool
	// copied, if it is not nil, lists the files that the tree has from the user's checkout. The tree has nothing else yet.
	copied *mirror.Copied
}

// fillDraft makes a draft contain what a plan says. It reuses what the draft holds from an earlier plan where it can. After
// an error the draft is unusable, and must be deleted.
func (m *Manager) fillDraft(ctx context.Context, d *draft, p plan) error {
	// If LFS objects were missing when the draft was filled, they may be available by now.
	retryLFS := slices.ContainsFunc(d.repos, func(r repo) bool { return r.Git.Warning != "" }) && lfs.Installed()
	if d.plan.equal(p) && !retryLFS {
		return nil
	}
	reused, err := m.catchUp(ctx, d, p)
	if err != nil {
		return err
	}
	if !reused {
		if err := m.checkOutTop(ctx, d, p); err != nil {
			return err
		}
	}
	d.plan = p
	d.repos = nil
	d.setUp = false
	for i, part := range p.parts {
		layout := part.layout
		dir := filepath.Join(d.dir, part.name)
		r := repo{
			Work:   run.Work{Name: part.name, Location: part.location, Base: layout.Commit, Head: layout.Commit},
			Parent: part.parent,
			Mirror: part.mirror,
			Branch: layout.Branch,
			State:  snapshot.At(layout.Commit, layout.Branch),
			Origin: layout.Origin,
			Pull:   p.pull && i == 0,
		}
		r.View = r.startView()
		if !canPlace(d.dir, r) {
			continue
		}
		// The top repo has its files already.
		if i > 0 {
			if err := errors.Join(os.RemoveAll(dir), m.mirrors.Checkout(ctx, part.mirror, layout, dir)); err != nil {
				return err
			}
		}
		r.Git.Settings = part.settings
		if err := r.Git.Settings.Install(dir); err != nil {
			return fmt.Errorf("install the git settings of %s: %w", part.location, err)
		}
		if r.Git.Warning, err = m.fillLFS(ctx, "", r, dir); err != nil {
			return err
		}
		if id, differs := m.box.OwnerInside(); differs {
			if err := index.SetOwner(dir, r.Mirror.Format, id); err != nil {
				return fmt.Errorf("prepare the index of %s for the sandbox: %w", part.location, err)
			}
		}
		r.Seal = index.Seal(dir)
		d.repos = append(d.repos, r)
	}
	return carry(ctx, p.parts[0].location, filepath.Join(d.dir, treeName), p.carry)
}

// checkOutTop makes a draft's top repo anew. It takes what files it can from the user's checkout, unless copyAhead has done so.
func (m *Manager) checkOutTop(ctx context.Context, d *draft, p plan) error {
	top := p.parts[0]
	tree := filepath.Join(d.dir, treeName)
	copied := d.copied
	d.copied = nil
	if copied == nil || copied.Commit != top.layout.Commit {
		if err := m.bin.Discard(tree); err != nil {
			return err
		}
		var err error
		if copied, err = m.mirrors.CopyFromCheckout(ctx, p.start, tree); err != nil {
			return err
		}
	}
	if copied == nil {
		return m.mirrors.Checkout(ctx, top.mirror, top.layout, tree)
	}
	return m.mirrors.Complete(ctx, top.mirror, top.layout, tree, copied)
}

// copyAhead starts on the files of a repo's very first tree, so that they are copied while its mirror is being made.
// The caller must call wait, which returns the draft, or nil if there is none. A failure is left for the usual way to meet and report.
func (m *Manager) copyAhead(ctx context.Context, src run.Source) (wait func() *draft) {
	none := func() *draft { return nil }
	if m.mirrors.Cloner != nil || !source.IsLocal(src.Location) {
		return none
	}
	start, err := source.ResolveLocal(ctx, src)
	if err != nil {
		return none
	}
	if m.mirrors.Holds(ctx, mirror.IDOf(start)) {
		return none
	}
	d, err := m.newDraft()
	if err != nil {
		return none
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		d.copied, _ = m.mirrors.CopyFromCheckout(ctx, start, filepath.Join(d.dir, treeName))
	}()
	return func() *draft {
		<-done
		return d
	}
}

// catchUp moves a draft's top repo to the commit of a new plan, and reports whether it could. It removes the draft's
// submodules and carried folders, which the caller then makes again.
func (m *Manager) catchUp(ctx context.Context, d *draft, p plan) (bool, error) {
	if len(d.repos) == 0 || d.setUp {
		return false, nil
	}
	tree := filepath.Join(d.dir, treeName)
	if source.IsRealDir(lfs.TreeStore(tree).Dir) {
		// LFS has replaced the pointer files, so the files are no longer those of the commit.
		return false, nil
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
	if _, differs := m.box.OwnerInside(); differs {
		// Git runs outside the sandbox for this, as root.
		if err := index.SetOwner(tree, d.repos[0].Mirror.Format, 0); err != nil {
			return false, err
		}
	}
	return m.mirrors.CatchUp(ctx, p.parts[0].mirror, d.repos[0].Work.Base, p.parts[0].layout, tree)
}

// carry copies files and folders from a checkout into a tree that no agent has touched. It adds them to .git/info/exclude, so that
// they are ignored whatever the tree's own .gitignore says.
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
		_, statErr := root.Lstat(name)
		vacant := errors.Is(statErr, os.ErrNotExist)
		if !vacant || root.MkdirAll(filepath.Dir(name), 0o777) != nil || !source.IsRealDir(filepath.Dir(target)) {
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
