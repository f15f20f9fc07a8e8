package worktree

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/worktree/reflink"
	"github.com/dispatch/dispatch/internal/worktree/source"
)

// maxName is the longest name of a tree, in characters. It keeps the name within the limit of any filesystem.
const maxName = 60

// builder fills a space's work folder with trees. It makes each repo in a scratch folder, which no agent has been able to
// tamper with, and then renames it into place.
type builder struct {
	*Manager
	spaceID string
	edition string
	work    string
	repos   []repo
	// included lists the paths, relative to work, that were changed to match a checkout's uncommitted changes.
	included []string
}

func (b *builder) build(ctx context.Context, sources []run.Source) error {
	if b.startChain != nil {
		return b.fork(ctx)
	}
	for _, src := range sources {
		if err := b.add(ctx, src); err != nil {
			return err
		}
	}
	return nil
}

// add puts a tree of a source into the work folder. It takes one from the pool if it can.
func (b *builder) add(ctx context.Context, src run.Source) error {
	wait := b.copyAhead(ctx, src)
	p, err := b.plan(ctx, src)
	begun := wait()
	switch {
	case err == nil && begun == nil:
		err = b.addPlanned(ctx, src, p)
	case err == nil:
		b.countClaim(b.spaceID, newTreeRequest(b.scope, src, p), false)
		err = b.addDraft(ctx, src, p, begun)
	case begun != nil:
		b.bin.Release(begun.dir)
	}
	if err != nil {
		return err
	}
	b.requestRefill(newTreeRequest(b.scope, src, p))
	return nil
}

func (b *builder) addPlanned(ctx context.Context, src run.Source, p plan) error {
	d, err := b.claim(b.spaceID, newTreeRequest(b.scope, src, p))
	if err != nil {
		return err
	}
	return b.addDraft(ctx, src, p, d)
}

// addDraft fills a draft, moves its tree into the work folder, and deletes the rest.
func (b *builder) addDraft(ctx context.Context, src run.Source, p plan, d *draft) error {
	defer b.bin.Release(d.dir)
	if err := b.fillDraft(ctx, d, p); err != nil {
		return err
	}
	name := b.freeName(src.Name, p.parts[0].location)
	if err := os.Rename(filepath.Join(d.dir, treeName), filepath.Join(b.work, name)); err != nil {
		return fmt.Errorf("move the tree into the space: %w", err)
	}
	if d.setUp {
		if err := adoptCache(d.dir, filepath.Dir(b.work)); err != nil {
			return err
		}
	}
	for _, r := range d.repos {
		r.Work.Name = name + strings.TrimPrefix(r.Work.Name, treeName)
		r.Edition = b.edition
		if r.Parent != "" {
			r.Parent = name + strings.TrimPrefix(r.Parent, treeName)
		} else {
			r.Carry = p.carry
			r.Setup = p.setup
		}
		if src.IncludeChanges {
			if err := b.includeChanges(ctx, src, &r); err != nil {
				return err
			}
		}
		r.SetupDue = r.Setup != "" && !d.setUp
		b.repos = append(b.repos, r)
	}
	return nil
}

// includeChanges copies a checkout's uncommitted changes into a new repo. Those of the top repo may include its settings,
// which are the user's own and so count like committed ones.
func (b *builder) includeChanges(ctx context.Context, src run.Source, r *repo) error {
	dir := filepath.Join(b.work, r.Work.Name)
	paths, err := source.CopyChanges(ctx, r.Work.Location, dir)
	if err != nil {
		return fmt.Errorf("copy the uncommitted changes of %s: %w", r.Work.Location, err)
	}
	for _, path := range paths {
		b.included = append(b.included, r.Work.Name+"/"+path)
	}
	if r.Parent != "" {
		return nil
	}

	if r.Overrides, err = readOverrides(dir, paths); err != nil {
		return err
	}
	setup, err := b.setupOf(ctx, *r)
	if err != nil {
		return err
	}
	var wanted []string
	r.Setup, wanted, err = b.preparation(ctx, src, r.Work.Location, setup.File)
	if err != nil || len(src.Carry) > 0 {
		return err
	}
	if r.Carry, err = source.Carried(ctx, source.Start{Location: r.Work.Location, Checkout: true}, wanted); err != nil {
		return err
	}
	return carry(ctx, r.Work.Location, dir, r.Carry)
}

// resume fills the work folder from a space's last save, and marks in mf the setup commands that must run again.
func (b *builder) resume(ctx context.Context, mf *manifest) error {
	saved := mf.digest()
	for i, r := range mf.Repos {
		// Prune may have deleted the mirror, which it does if no saved change needs it.
		if err := b.fetchBase(ctx, &mf.Repos[i]); err != nil {
			return fmt.Errorf("fetch the commit that %s started from (`dispatch space refresh` starts from a new one): %w", r.Work.Name, err)
		}
	}
	if mf.digest() != saved {
		if err := writeManifest(b.latestFile(mf.Space), *mf); err != nil {
			return err
		}
	}
	for i, r := range mf.Repos {
		mf.Repos[i].SetupDue = r.Setup != ""
		mf.Repos[i].View = r.startView()
	}
	return b.rebuild(ctx, mf.Repos)
}

// rebuild makes the repos again, each in its saved state. The caller runs their setup commands.
func (b *builder) rebuild(ctx context.Context, repos []repo) error {
	for i, r := range repos {
		if !canPlace(b.work, r) {
			continue
		}
		err := b.restore(ctx, &repos[i], func(dir string) error {
			// An invalid carry is ignored: saved work must come back even if the checkout is gone, or its folders can no
			// longer be carried.
			folders, err := source.Carried(ctx, source.Start{Location: r.Work.Location, Checkout: true}, r.Carry)
			if err == nil {
				err = carry(ctx, r.Work.Location, dir, folders)
			}
			if _, unfit := errors.AsType[*run.InvalidError](err); err != nil && !unfit {
				return err
			}
			target := filepath.Join(b.work, r.Work.Name)
			return errors.Join(b.bin.Discard(target), os.Rename(dir, target))
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// rebuildGitDir gives a tree a new .git folder, and leaves its files alone. The folder is copied, because a rename
// cannot leave a btrfs subvolume. HEAD gets its name last, because its presence is what marks a .git folder as complete.
func (b *builder) rebuildGitDir(ctx context.Context, r repo) error {
	return b.restore(ctx, &r, func(dir string) error {
		from := filepath.Join(dir, ".git")
		to := filepath.Join(b.work, r.Work.Name, ".git")
		exclude := r.Git.Settings.Ignore + ignoreRules(r.Carry)
		err := errors.Join(
			b.bin.Discard(to),
			os.Rename(from+"/HEAD", from+"/HEAD.new"),
			os.WriteFile(from+"/info/exclude", []byte(exclude), 0o666),
		)
		if err != nil {
			return fmt.Errorf("prepare a new .git for %s: %w", r.Work.Name, err)
		}
		if err := reflink.Copy(ctx, from, to); err != nil {
			return fmt.Errorf("copy a new .git into %s: %w", r.Work.Name, err)
		}
		return os.Rename(to+"/HEAD.new", to+"/HEAD")
	})
}

// restore builds a repo in its saved state in a scratch folder, and calls use with it. Whatever use leaves there is deleted.
func (b *builder) restore(ctx context.Context, r *repo, use func(dir string) error) error {
	scratch, err := b.bin.Scratch()
	if err != nil {
		return err
	}
	defer b.bin.Release(scratch)
	dir := filepath.Join(scratch, treeName)
	layout, err := b.startLayout(ctx, *r)
	if err != nil {
		return err
	}
	if err := b.mirrors.Checkout(ctx, r.Mirror, layout, dir); err != nil {
		return err
	}
	if err := r.Git.Settings.Install(dir); err != nil {
		return fmt.Errorf("install the git settings of %s: %w", r.Work.Name, err)
	}
	if err := r.State.Restore(ctx, dir, b.store(b.spaceID, *r), r.Work.Base, r.Origin.Commit); err != nil {
		return err
	}
	// LFS is turned on last. The checkout above runs on the host, and would otherwise download from whatever address
	// an agent put into .lfsconfig.
	if r.Git.Warning, err = b.fillLFS(ctx, b.spaceID, *r, dir); err != nil {
		return err
	}
	return use(dir)
}

// canPlace reports whether a repo has a place in the folder work. A submodule has one only if its parent's checkout
// has left an empty folder for it.
func canPlace(work string, r repo) bool {
	if r.Parent == "" {
		return true
	}
	dir := filepath.Join(work, r.Work.Name)
	return source.IsRealDir(dir) && isEmpty(dir)
}

func isEmpty(dir string) bool {
	entries, err := os.ReadDir(dir)
	return err == nil && len(entries) == 0
}

var unfitForName = regexp.MustCompile(`[^\pL\pN._-]+`)

// freeName returns a folder name for a new tree: wanted, or else the repo's own name. It adds a number if another
// tree has that name. Letter case is ignored in the comparison, since some filesystems ignore it.
func (b *builder) freeName(wanted, location string) string {
	location = strings.TrimRight(strings.TrimSuffix(strings.TrimRight(location, "/"), ".git"), "/")
	repoName := location[strings.LastIndexAny(location, "/:")+1:]
	base := unfitForName.ReplaceAllString(cmp.Or(wanted, repoName), "-")
	base = cmp.Or(strings.TrimLeft(base, ".-"), "repo")
	base = fmt.Sprintf("%.*s", maxName, base)
	name := base
	for n := 2; slices.ContainsFunc(b.repos, func(r repo) bool { return strings.EqualFold(r.Work.Name, name) }); n++ {
		name = fmt.Sprintf("%s-%d", base, n)
	}
	return name
}

// withSubmodules returns top and all the submodules under it.
func withSubmodules(repos []repo, top repo) []repo {
	return slices.DeleteFunc(slices.Clone(repos), func(r repo) bool {
		return !strings.HasPrefix(r.Work.Name+"/", top.Work.Name+"/")
	})
}
