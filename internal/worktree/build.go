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
	"github.com/dispatch/dispatch/internal/worktree/snapshot"
	"github.com/dispatch/dispatch/internal/worktree/source"
)

const maxSubmoduleDepth = 16

// builder fills a work folder. Each repo is made aside, where no agent has been, and renamed in.
type builder struct {
	*Manager
	spaceID string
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
	id, start, err := b.mirrors.Update(ctx, src)
	if err != nil {
		return err
	}
	name := path.Join(parent, at)
	if parent == "" {
		name = b.freeName(start.Location)
	}
	r := repo{
		Work:   run.Work{Name: name, Location: start.Location, Base: start.Commit, Head: start.Commit},
		Parent: parent, Mirror: id, Branch: start.Branch, State: snapshot.At(start.Commit, start.Branch),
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
	if err := r.State.Restore(ctx, tree, b.store(b.spaceID, r), r.Work.Base); err != nil {
		return err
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

var unfitForName = regexp.MustCompile(`[^\pL\pN._-]+`)

// freeName names a tree after its repo, distinctly even where letter case does not count.
func (b *builder) freeName(location string) string {
	base := strings.TrimRight(strings.TrimSuffix(strings.TrimRight(location, "/"), ".git"), "/")
	base = unfitForName.ReplaceAllString(base[strings.LastIndexAny(base, "/:")+1:], "-")
	base = cmp.Or(strings.TrimLeft(base, ".-"), "repo")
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
