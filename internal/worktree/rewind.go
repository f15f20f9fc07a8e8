package worktree

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/git"
	"github.com/dispatch/dispatch/internal/platform/lfs"
	"github.com/dispatch/dispatch/internal/sandbox"
	"github.com/dispatch/dispatch/internal/worktree/index"
	"github.com/dispatch/dispatch/internal/worktree/source"
)

// This file reads checkpoints back. A chain is the content of a run's checkpoints, from its first to the one that is wanted.

// withConstantsOf returns r with those large fields of another record that no step changes. Only a run's first checkpoint has them.
func (r repo) withConstantsOf(first repo) repo {
	r.Prepared = first.Prepared
	r.Overrides = first.Overrides
	r.Git.Settings = first.Git.Settings
	return r
}

// manifestOf returns the manifest of a chain's last checkpoint.
func manifestOf(chain []run.CheckpointContent) (manifest, error) {
	if len(chain) == 0 {
		return manifest{}, run.Invalidf("the checkpoints have expired, or were deleted")
	}
	var first, last manifest
	if err := errors.Join(json.Unmarshal(chain[0].Manifest, &first), json.Unmarshal(chain[len(chain)-1].Manifest, &last)); err != nil {
		return manifest{}, fmt.Errorf("read a checkpoint: %w", err)
	}
	for i := range min(len(first.Repos), len(last.Repos)) {
		last.Repos[i] = last.Repos[i].withConstantsOf(first.Repos[i])
	}
	return last, nil
}

// unpackChain gives a repo the objects that a chain has for the repo of that name.
func unpackChain(ctx context.Context, into git.Git, chain []run.CheckpointContent, name string) error {
	var packs [][]byte
	for _, content := range chain {
		if pack := content.Packs[name]; len(pack) > 0 {
			packs = append(packs, pack)
		}
	}
	if len(packs) == 0 {
		return nil
	}
	if err := into.UnpackAll(ctx, packs); err != nil {
		return fmt.Errorf("unpack the checkpoints of %s: %w", name, err)
	}
	return nil
}

// DiffCheckpoints writes what has changed from the end of a chain's first fromLength checkpoints to the end of all of it.
func (m *Manager) DiffCheckpoints(ctx context.Context, chain []run.CheckpointContent, fromLength int, opts DiffOptions, w io.Writer) error {
	from, err := manifestOf(chain[:fromLength])
	if err != nil {
		return err
	}
	to, err := manifestOf(chain)
	if err != nil {
		return err
	}
	scratch, err := m.bin.Scratch()
	if err != nil {
		return err
	}
	defer m.bin.Release(scratch)

	for i, r := range to.Repos {
		work := run.Work{Name: r.Work.Name, Base: from.Repos[i].State.Head, Head: r.State.Head}
		if work.Base == work.Head {
			continue
		}
		dir := filepath.Join(scratch, strconv.Itoa(i))
		if err := m.fetchBase(ctx, &r); err != nil {
			return err
		}
		if err := errors.Join(m.mirrors.InitBare(ctx, r.Mirror, dir), unpackChain(ctx, git.Bare(dir), chain, r.Work.Name)); err != nil {
			return err
		}
		if err := diffRepo(ctx, git.Bare(dir), work, opts, len(to.Repos) > 1, w); err != nil {
			return err
		}
	}
	return nil
}

// StartFrom returns a Manager that builds a space from a checkpoint, in place of its sources, if it has no folder and no saved work.
func (m *Manager) StartFrom(chain func(context.Context) ([]run.CheckpointContent, error)) *Manager {
	derived := *m
	derived.startChain = chain
	return &derived
}

// fork fills the work folder with the trees of a checkpoint. Each is a tree of its base, from the pool if it has one, with the
// checkpoint's commits and changes put on top. To the space's first save, those are like any work of its own.
func (b *builder) fork(ctx context.Context) error {
	chain, err := b.startChain(ctx)
	if err != nil {
		return err
	}
	wanted, err := manifestOf(chain)
	if err != nil {
		return err
	}
	for _, r := range wanted.Repos {
		if r.Parent == "" {
			if err := b.addBaseOf(ctx, r); err != nil {
				return err
			}
		}
	}
	for i, made := range b.repos {
		j := slices.IndexFunc(wanted.Repos, func(r repo) bool { return r.Work.Name == made.Work.Name })
		if j < 0 || wanted.Repos[j].isNew() {
			continue
		}
		if err := b.putOnTop(ctx, made, wanted.Repos[j], chain); err != nil {
			return fmt.Errorf("restore the checkpoint of %s: %w", made.Work.Name, err)
		}
		b.repos[i].Seal = ""
	}
	return nil
}

// addBaseOf adds a tree of the commit that a repo started from. Its setup command has yet to run, since that must see the checkpoint's files.
func (b *builder) addBaseOf(ctx context.Context, r repo) error {
	src := run.Source{Name: r.Work.Name, Location: r.Work.Location, Ref: r.Work.Base, Pin: run.Pin{Commit: r.Work.Base, Branch: r.Branch}}
	p, err := b.plan(ctx, src)
	if err != nil {
		return err
	}
	setup := cmp.Or(r.Setup, p.setup)
	p.setup = ""
	p.pull = r.Pull
	p.parts[0].layout.Branch = r.Branch
	// What can no longer be carried is left out, as when a space is rebuilt.
	p.carry, _ = source.Carried(ctx, source.Start{Location: r.Work.Location, Checkout: p.checkout}, r.Carry)
	p.stamp = p.currentStamp(ctx)

	top := len(b.repos)
	if err := b.addPlanned(ctx, src, p); err != nil {
		return err
	}
	b.repos[top].Setup = setup
	b.repos[top].SetupDue = setup != ""
	b.repos[top].Overrides = r.Overrides
	if setup == "" && len(p.carry) == 0 && !r.Pull {
		b.requestRefill(newTreeRequest(b.scope, run.Source{Location: src.Location, Ref: "HEAD"}, p))
	}
	return nil
}

// putOnTop brings a fresh tree to the state that a checkpoint has of it.
func (b *builder) putOnTop(ctx context.Context, made, wanted repo, chain []run.CheckpointContent) error {
	dir := filepath.Join(b.work, made.Work.Name)
	if err := unpackChain(ctx, git.Isolated(dir), chain, made.Work.Name); err != nil {
		return err
	}
	owner, differs := b.box.OwnerInside()
	if differs {
		// Git runs outside the sandbox for this, as root.
		if err := index.SetOwner(dir, made.Mirror.Format, 0); err != nil {
			return err
		}
	}
	if err := wanted.State.CheckOut(ctx, dir, made.Work.Base, made.Branch); err != nil {
		return err
	}
	if differs {
		if err := index.SetOwner(dir, made.Mirror.Format, owner); err != nil {
			return err
		}
	}
	if wanted.Git.LFS == "" || !lfs.Installed() {
		return nil
	}
	launch := b.launcher(sandbox.Policy{Dir: b.work, Writable: []string{b.work}, ReadOnly: []string{b.borrowedObjects(made)}})
	if err := copyLFSInto(ctx, launch, git.Isolated(dir), wanted.Git.LFS, b.work, dir); err != nil {
		return err
	}
	return git.Through(launch, dir).Run(ctx, "lfs", "checkout")
}

// MoveInCheckpoint makes a checkpoint of a space whose host was lost the state from which the next Provision builds it.
// What an earlier MoveIn has brought stays the work that later saves descend from.
func (m *Manager) MoveInCheckpoint(ctx context.Context, chain []run.CheckpointContent) error {
	mf, err := manifestOf(chain)
	if err != nil {
		return err
	}
	release, err := m.lockAndVerify(ctx, mf.Space)
	if err != nil {
		return err
	}
	defer release()
	moved, _, err := readManifest(m.latestFile(mf.Space))
	if err != nil {
		return err
	}

	since := m.lastSynced(mf.Space)
	for i := range mf.Repos {
		r := &mf.Repos[i]
		if i < len(moved.Repos) && m.storeDir(mf.Space, moved.Repos[i]) == m.storeDir(mf.Space, *r) {
			r.Published = moved.Repos[i].Published
		}
		if err := m.unpackRepo(ctx, mf.Space, r, nil); err != nil {
			return err
		}
		if err := errors.Join(unpackChain(ctx, syncedStore(m.storeDir(mf.Space, *r)), chain, r.Work.Name), m.syncStore(mf.Space, *r, since)); err != nil {
			return err
		}
	}
	if err := errors.Join(m.markUsed(mf), m.bin.Discard(m.root(mf.Space))); err != nil {
		return err
	}
	return writeManifestDurably(m.latestFile(mf.Space), mf)
}

// Transplant prepares a checkpoint from another installation for this one. It keeps only the repos' names and states, since nothing else
// in it can be trusted. sources stand for its trees' repos here.
func Transplant(ctx context.Context, content run.CheckpointContent, sources []run.Source) (run.CheckpointContent, error) {
	var foreign, own manifest
	if err := json.Unmarshal(content.Manifest, &foreign); err != nil {
		return content, run.Invalidf("the recording's checkpoint is damaged: %v", err)
	}
	var trees []string
	for _, r := range foreign.Repos {
		if err := r.State.Validate(); err != nil || !git.IsID(r.Work.Base) || (r.Git.LFS != "" && !git.IsID(r.Git.LFS)) {
			return content, run.Invalidf("the recording's checkpoint of %q is damaged", run.Headline(r.Work.Name, 60))
		}
		kept := repo{Work: run.Work{Name: r.Work.Name, Base: r.Work.Base}, Parent: r.Parent, Branch: r.Branch, State: r.State, Git: userGit{LFS: r.Git.LFS}}
		if r.Parent == "" {
			if len(trees) < len(sources) {
				src := sources[len(trees)]
				kept.Work.Location = src.Location
				kept.Setup = src.Setup
				src.Ref = r.Work.Base
				if err := Check(ctx, src); err != nil {
					return content, run.Invalidf("the recording starts from the commit %.12s of %q, which %s lacks: fetch it there, or name the right repo with -C",
						src.Ref, run.Headline(r.Work.Name, 60), src.Location)
				}
			}
			trees = append(trees, run.Headline(r.Work.Name, 60))
		}
		own.Repos = append(own.Repos, kept)
	}
	if len(trees) != len(sources) {
		return content, run.Invalidf("the recording's repos are %s: name just those, each with -C, in that order", strings.Join(trees, ", "))
	}
	content.Manifest = own.content()
	return content, nil
}
