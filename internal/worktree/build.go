package worktree

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/git"
	"github.com/dispatch/dispatch/internal/run"
	"github.com/dispatch/dispatch/internal/worktree/mirror"
	"github.com/dispatch/dispatch/internal/worktree/snapshot"
	"github.com/dispatch/dispatch/internal/worktree/source"
)

const (
	maxSubmoduleDepth = 16
	// maxName is in characters, and keeps a tree's name within any filesystem's limit.
	maxName = 60
)

// builder fills a work folder. Each repo is made aside, where no agent has been, and renamed in.
type builder struct {
	*Manager
	spaceID string
	edition string
	work    string
	repos   []repo
}

func (b *builder) build(ctx context.Context, sources []run.Source) error {
	for _, src := range sources {
		if err := b.add(ctx, src, "", "", 0); err != nil {
			return err
		}
	}
	return nil
}

// add builds a source and its submodules. A submodule has a parent and a path in it.
func (b *builder) add(ctx context.Context, src run.Source, parent, at string, depth int) error {
	if depth > maxSubmoduleDepth {
		return run.Invalidf("submodules are nested more than %d deep at %s: look for a cycle in .gitmodules", maxSubmoduleDepth, parent)
	}
	id, start, err := b.updateMirror(ctx, src)
	if err != nil {
		return err
	}
	name := path.Join(parent, at)
	if parent == "" {
		name = b.freeName(src.Name, start.Location)
	}
	r := repo{
		Work:   run.Work{Name: name, Location: start.Location, Base: start.Commit, Head: start.Commit},
		Parent: parent, Mirror: id, Branch: start.Branch, State: snapshot.At(start.Commit, start.Branch),
		Edition: b.edition,
	}
	if start.Commit != "" {
		r.Origin = start.Default
	}
	if !b.hasRoom(r) {
		return nil
	}
	if err := b.make(ctx, r, "."); err != nil {
		return err
	}
	b.repos = append(b.repos, r)
	if src.IncludeChanges {
		if err := source.CopyChanges(ctx, start.Location, filepath.Join(b.work, name)); err != nil {
			return fmt.Errorf("copy the uncommitted changes of %s: %w", start.Location, err)
		}
	}
	submodules, err := source.Submodules(ctx, b.mirrors.Git(id), start, src.IncludeChanges)
	if err != nil {
		return err
	}
	for _, sub := range submodules {
		if err := b.add(ctx, sub.Source, name, sub.Path, depth+1); err != nil {
			return fmt.Errorf("submodule %s: %w", sub.Path, err)
		}
	}
	return nil
}

func (m *Manager) updateMirror(ctx context.Context, src run.Source) (mirror.ID, source.Start, error) {
	if m.Authorize == nil || source.IsLocal(src.Location) {
		return m.mirrors.Update(ctx, src, source.Access{})
	}
	if err := source.Check(ctx, src); err != nil {
		return mirror.ID{}, source.Start{}, err
	}
	url, token, release, err := m.Authorize(ctx, src.Location)
	if err != nil {
		return mirror.ID{}, source.Start{}, fmt.Errorf("get access to %s: %w", src.Location, err)
	}
	if release != nil {
		defer release()
	}
	access, err := source.WithToken(ctx, cmp.Or(url, src.Location), token)
	if err != nil {
		return mirror.ID{}, source.Start{}, err
	}
	return m.mirrors.Update(ctx, src, access)
}

func (b *builder) rebuild(ctx context.Context, repos []repo) error {
	for _, r := range repos {
		if b.hasRoom(r) {
			if err := b.make(ctx, r, "."); err != nil {
				return err
			}
		}
	}
	return nil
}

// hasRoom is false for a submodule unless its parent has left an empty folder for it.
func (b *builder) hasRoom(r repo) bool {
	dir := filepath.Join(b.work, r.Work.Name)
	return r.Parent == "" || source.IsRealDir(dir) && isEmpty(dir)
}

func isEmpty(dir string) bool {
	entries, err := os.ReadDir(dir)
	return err == nil && len(entries) == 0
}

// make builds a repo in its recorded state, and moves a part of it, or "." for all, into place.
func (b *builder) make(ctx context.Context, r repo, part string) error {
	scratch, err := b.bin.Scratch()
	if err != nil {
		return err
	}
	defer b.bin.Release(scratch)
	dir := filepath.Join(scratch, "tree")
	if err := b.mirrors.Checkout(ctx, r.Mirror, r.Work.Base, dir, b.backend == BackendReflink); err != nil {
		return err
	}
	tree := git.Isolated(dir)
	if err := r.State.Restore(ctx, tree, b.store(b.spaceID, r), r.Work.Base, r.Origin.Commit); err != nil {
		return err
	}
	if err := markOrigin(ctx, tree, r.Origin); err != nil {
		return err
	}
	if r.Parent == "" {
		// The address comes from a run's environment, but `git remote` knows only remotes that the tree's own config names.
		if err := tree.Run(ctx, "config", "remote.origin.fetch", "+refs/heads/*:refs/remotes/origin/*"); err != nil {
			return err
		}
	}
	if _, err := os.Lstat(filepath.Join(dir, ".gitmodules")); err == nil {
		// This marks submodules as initialised without recording where they came from.
		if err := tree.Run(ctx, "config", "submodule.active", "."); err != nil {
			return err
		}
	}
	target := filepath.Join(b.work, r.Work.Name, part)
	if err := b.bin.Discard(target); err != nil {
		return err
	}
	return os.Rename(filepath.Join(dir, part), target)
}

// markOrigin gives a tree origin/HEAD, and the branch that it stands for, as a clone would have them.
func markOrigin(ctx context.Context, tree git.Git, tip source.Tip) error {
	if tip.Commit == "" {
		return nil
	}
	const noReflog = "core.logAllRefUpdates=false" // it would name this host's user
	ref := "refs/remotes/origin/" + tip.Branch
	if err := tree.Run(ctx, "-c", noReflog, "update-ref", ref, tip.Commit); err != nil {
		return err
	}
	return tree.Run(ctx, "-c", noReflog, "symbolic-ref", "refs/remotes/origin/HEAD", ref)
}

var unfitForName = regexp.MustCompile(`[^\pL\pN._-]+`)

// freeName names a tree as wanted, or else after its repo, distinctly even where letter case does not count.
func (b *builder) freeName(wanted, location string) string {
	base := strings.TrimRight(strings.TrimSuffix(strings.TrimRight(location, "/"), ".git"), "/")
	base = unfitForName.ReplaceAllString(cmp.Or(wanted, base[strings.LastIndexAny(base, "/:")+1:]), "-")
	base = fmt.Sprintf("%.*s", maxName, cmp.Or(strings.TrimLeft(base, ".-"), "repo"))
	name := base
	for n := 2; slices.ContainsFunc(b.repos, func(r repo) bool { return strings.EqualFold(r.Work.Name, name) }); n++ {
		name = fmt.Sprintf("%s-%d", base, n)
	}
	return name
}

// family returns top and all the submodules under it.
func family(repos []repo, top repo) []repo {
	return slices.DeleteFunc(slices.Clone(repos), func(r repo) bool {
		return !strings.HasPrefix(r.Work.Name+"/", top.Work.Name+"/")
	})
}
