package worktree

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/dispatch/dispatch/internal/platform/git"
	"github.com/dispatch/dispatch/internal/sandbox"
	"github.com/dispatch/dispatch/internal/worktree/mirror"
	"github.com/dispatch/dispatch/internal/worktree/source"
)

// borrowedObjects returns the object folder from which a repo's tree borrows its history, through git's alternates.
func (m *Manager) borrowedObjects(r repo) string {
	if r.View == "" {
		return m.mirrors.Objects(r.Mirror)
	}
	return m.mirrors.ViewObjects(r.Mirror, r.View)
}

// startView returns the view that a repo's tree gets each time that it is built.
func (r repo) startView() mirror.View { return mirror.ViewOf(r.Work.Base, r.Origin.Commit) }

// startLayout returns the layout from which a repo's tree is rebuilt.
func (m *Manager) startLayout(ctx context.Context, r repo) (mirror.Layout, error) {
	contents, err := m.mirrors.Contents(ctx, r.Mirror, r.Work.Base)
	layout := mirror.Layout{Commit: r.Work.Base, Origin: r.Origin, Contents: contents, Top: r.Parent == ""}
	if layout.Commit == "" {
		layout.Branch = r.Branch
		if layout.Branch == "" {
			layout.Branch = "main"
		}
	}
	return layout, err
}

// moveToViews migrates trees that format 1 made, which can read their whole mirror, to views that hold only their own
// history. No agent may be running.
func (m *Manager) moveToViews(ctx context.Context, mf manifest) error {
	if !slices.ContainsFunc(mf.Repos, func(r repo) bool { return r.View == "" }) {
		return nil
	}
	scratch, err := m.bin.Scratch()
	if err != nil {
		return err
	}
	defer m.bin.Release(scratch)
	work := filepath.Join(m.root(mf.Space), workFolder)
	launch := m.launcher(sandbox.Policy{
		Dir: work, Writable: []string{work}, ReadOnly: m.describe(mf).ReadOnly,
		Home: filepath.Join(scratch, "home"), Temp: filepath.Join(scratch, "tmp"),
	})
	for i, r := range mf.Repos {
		layout, err := m.startLayout(ctx, r)
		if err != nil {
			return err
		}
		if mf.Repos[i].View, err = m.mirrors.OpenView(ctx, r.Mirror, layout); err != nil {
			return err
		}
		gitDir := filepath.Join(work, r.Work.Name, ".git")
		if !source.IsRealDir(filepath.Join(gitDir, "objects", "info")) {
			continue
		}
		// A fetch in the tree skipped the objects that the mirror had, so the tree may depend on some outside its view. It
		// first packs its own copy of those. If that fails, its .git is rebuilt from the last save.
		known := git.Revisions(nil, []string{r.Work.Base, r.Origin.Commit})
		err = runScript(ctx, launch, known, nil,
			`GIT_DIR="$0" GIT_NO_LAZY_FETCH=1 git -c core.fsmonitor=false pack-objects -q --revs --all --reflog --indexed-objects --non-empty "$0/objects/pack/pack"`, gitDir)
		if err != nil && ctx.Err() == nil {
			b := &builder{Manager: m, spaceID: mf.Space, work: work}
			err = b.rebuildGitDir(ctx, r)
		}
		if err == nil {
			err = runScript(ctx, launch, m.borrowedObjects(mf.Repos[i])+"\n", nil, `cat > "$0/objects/info/alternates"`, gitDir)
		}
		if err != nil {
			return fmt.Errorf("limit %s to its own history: %w", r.Work.Name, err)
		}
	}
	return writeManifest(filepath.Join(m.root(mf.Space), manifestFile), mf)
}
