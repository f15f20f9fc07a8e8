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

// maxName is in characters, and keeps a tree's name within any filesystem's limit.
const maxName = 60

// builder fills a work folder. Each repo is made aside, where no agent has been, and renamed in.
type builder struct {
	*Manager
	spaceID string
	edition string
	work    string
	repos   []repo
	// included has the paths, from work, that were changed to match a checkout's uncommitted changes.
	included []string
}

func (b *builder) build(ctx context.Context, sources []run.Source) error {
	for _, src := range sources {
		if err := b.add(ctx, src); err != nil {
			return err
		}
	}
	return nil
}

// add gives the folder a source's tree, from the pool if that has one.
func (b *builder) add(ctx context.Context, src run.Source) error {
	p, err := b.plan(ctx, src)
	if err != nil {
		return err
	}
	order := orderFor(ctx, src, p)
	d, err := b.claim(order)
	if err != nil {
		return err
	}
	defer b.bin.Release(d.dir)
	if err := b.realize(ctx, d, p); err != nil {
		return err
	}
	name := b.freeName(src.Name, p.parts[0].location)
	if err := os.Rename(filepath.Join(d.dir, treeName), filepath.Join(b.work, name)); err != nil {
		return err
	}
	if d.setUp {
		if err := adoptCache(d.dir, filepath.Dir(b.work)); err != nil {
			return err
		}
	}
	for _, r := range d.repos {
		r.Work.Name, r.Edition = name+strings.TrimPrefix(r.Work.Name, treeName), b.edition
		if r.Parent != "" {
			r.Parent = name + strings.TrimPrefix(r.Parent, treeName)
		} else {
			r.Carry, r.Setup, r.SetupDue = p.carry, src.Setup, src.Setup != "" && !d.setUp
		}
		b.repos = append(b.repos, r)
		if src.IncludeChanges {
			paths, err := source.CopyChanges(ctx, r.Work.Location, filepath.Join(b.work, r.Work.Name))
			if err != nil {
				return fmt.Errorf("copy the uncommitted changes of %s: %w", r.Work.Location, err)
			}
			for _, path := range paths {
				b.included = append(b.included, r.Work.Name+"/"+path)
			}
		}
	}
	b.restock(order)
	return nil
}

// resume fills the folder from a space's last save, and notes in mf the setups that are then due.
func (b *builder) resume(ctx context.Context, mf *manifest) error {
	saved := mf.digest()
	for i, r := range mf.Repos {
		// Prune may have taken the mirror of a space that has no work.
		if err := b.fetchBase(ctx, &mf.Repos[i]); err != nil {
			return fmt.Errorf("fetch the commit that %s started from (`dispatch space refresh` starts from a new one): %w", r.Work.Name, err)
		}
	}
	if mf.digest() != saved {
		if err := writeJSON(b.latestFile(mf.Space), *mf); err != nil {
			return err
		}
	}
	for i, r := range mf.Repos {
		mf.Repos[i].SetupDue = r.Setup != ""
		mf.Repos[i].View = r.startView()
	}
	return b.rebuild(ctx, mf.Repos)
}

// rebuild makes repos again in their recorded states. Their setup is left to the caller.
func (b *builder) rebuild(ctx context.Context, repos []repo) error {
	for i, r := range repos {
		if !hasRoom(b.work, r) {
			continue
		}
		err := b.restore(ctx, &repos[i], func(dir string) error {
			// Saved work must come back even if the checkout has gone, or no longer fits.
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

// rebuildGitDir gives a tree a new .git. It is copied, since no rename leaves a btrfs subvolume, and
// HEAD comes last, since that is the sign of a whole one.
func (b *builder) rebuildGitDir(ctx context.Context, r repo) error {
	return b.restore(ctx, &r, func(dir string) error {
		from, to := filepath.Join(dir, ".git"), filepath.Join(b.work, r.Work.Name, ".git")
		err := errors.Join(b.bin.Discard(to), os.Rename(from+"/HEAD", from+"/HEAD.new"), os.WriteFile(from+"/info/exclude", []byte(r.Git.Settings.Ignore+ignoreRules(r.Carry)), 0o666))
		if err == nil {
			err = reflink.Copy(ctx, from, to)
		}
		if err != nil {
			return err
		}
		return os.Rename(to+"/HEAD.new", to+"/HEAD")
	})
}

// restore builds a repo in its recorded state, in a folder that is deleted after use.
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
		return err
	}
	if err := r.State.Restore(ctx, dir, b.store(b.spaceID, *r), r.Work.Base, r.Origin.Commit); err != nil {
		return err
	}
	// LFS is turned on last, so that the checkout above cannot download from an address that an agent wrote.
	if r.Git.Warning, err = b.fillLFS(ctx, b.spaceID, *r, dir); err != nil {
		return err
	}
	return use(dir)
}

// hasRoom is false for a submodule unless its parent has left an empty folder for it.
func hasRoom(work string, r repo) bool {
	dir := filepath.Join(work, r.Work.Name)
	return r.Parent == "" || source.IsRealDir(dir) && isEmpty(dir)
}

func isEmpty(dir string) bool {
	entries, err := os.ReadDir(dir)
	return err == nil && len(entries) == 0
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
