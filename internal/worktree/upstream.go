package worktree

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/platform/git"
	"github.com/dispatch/dispatch/internal/platform/lfs"
	"github.com/dispatch/dispatch/internal/worktree/source"
)

func (m *Manager) findRepo(spaceID, name string) (repo, error) {
	if err := checkID(spaceID); err != nil {
		return repo{}, err
	}
	mf, _, err := m.currentManifest(spaceID)
	if err != nil {
		return repo{}, err
	}
	for _, r := range mf.Repos {
		if r.Work.Name == name {
			return r, nil
		}
	}
	return repo{}, fmt.Errorf("the space has no repo %q", name)
}

// NoteUpstream records which commits are the upstream's, so that a save does not filter them again once the
// agent has merged them. The repo upstream must hold nothing that an agent sent.
func (m *Manager) NoteUpstream(ctx context.Context, spaceID, name string, upstream git.Git) error {
	r, err := m.findRepo(spaceID, name)
	if err != nil {
		return err
	}
	used, err := usesFilters(ctx, m.mirrors.Git(r.Mirror), r, nil)
	if err != nil {
		return err
	}
	if !used {
		// The upstream may have begun to use a filter since the base commit.
		head, err := upstream.Commit(ctx, "HEAD")
		if err != nil {
			return err
		}
		if used, err = usesFilters(ctx, upstream, repo{}, []string{head}); err != nil {
			return err
		}
		if !used {
			return nil
		}
	}
	var commits strings.Builder
	revs := git.Revisions(nil, []string{r.Work.Base, r.Origin.Commit})
	if err := upstream.Stream(ctx, strings.NewReader(revs), &commits, "rev-list", "--ignore-missing", "--all", "--stdin"); err != nil {
		return fmt.Errorf("list the upstream's commits: %w", err)
	}
	return m.noteForeign(ctx, spaceID, r, strings.Fields(commits.String()))
}

// ReviewPush refuses a push that contains, unfiltered, a file which the user's git would have filtered. The push consists of
// the commits that are reachable from tips and not from known, and its objects are in the folder objects. If the repo uses
// filters, ReviewPush returns the places where the push's LFS objects may be found.
func (m *Manager) ReviewPush(ctx context.Context, spaceID, name, objects string, tips, known []string) ([]lfs.Source, error) {
	r, err := m.findRepo(spaceID, name)
	if err != nil {
		return nil, err
	}
	scratch, err := m.bin.Scratch()
	if err != nil {
		return nil, err
	}
	defer m.bin.Release(scratch)
	folders := []string{objects}
	if stored := filepath.Join(m.storeDir(spaceID, r), "objects"); source.IsRealDir(stored) {
		folders = append(folders, stored)
	}
	all := filepath.Join(scratch, "all.git")
	if err := m.mirrors.InitBare(ctx, r.Mirror, all, folders...); err != nil {
		return nil, err
	}
	used, err := usesFilters(ctx, git.Bare(all), r, tips)
	if err != nil {
		return nil, err
	}
	if !used {
		return nil, nil
	}
	rewriter, err := m.newRewriter(ctx, spaceID, &r, scratch, folders, tips, known)
	if err != nil {
		return nil, err
	}
	if _, err := rewriter.Rewrite(ctx, tips); err != nil {
		return nil, err
	}
	var unfiltered []lfs.File
	for _, path := range slices.Concat(slices.Sorted(maps.Keys(rewriter.Changed)), slices.Sorted(maps.Keys(rewriter.LeftOut))) {
		unfiltered = append(unfiltered, lfs.File{Path: path})
	}
	if len(unfiltered) > 0 {
		return nil, fmt.Errorf("these files have a git filter, which may encrypt them, and the push has them unfiltered: %s. "+
			"Push commits that do not touch them; or just commit, and the user gets them filtered with `dispatch fetch` and pushes from there", lfs.Names(unfiltered))
	}

	archive, err := lfs.OpenArchive(ctx, m.store(spaceID, r), r.Git.LFS)
	if err != nil {
		return nil, err
	}
	// The push may take an LFS object from the user's checkout only if it belongs to one of the user's own unpushed commits.
	// Otherwise an agent could upload any object there by writing a pointer to it.
	unpushed, err := lfs.Added(ctx, rewriter.Repo(), []string{r.Work.Base, r.Origin.Commit}, known)
	if err != nil {
		return nil, err
	}
	user, err := userConfig(ctx, r.Work.Location)
	if err != nil {
		return nil, err
	}
	fromCheckout := func(p lfs.Pointer, w io.Writer) error {
		if !slices.ContainsFunc(unpushed, func(f lfs.File) bool { return f.Pointer == p }) {
			return fs.ErrNotExist
		}
		return lfs.Store{Dir: user.LFSDir}.Source()(p, w)
	}
	return []lfs.Source{m.treeLFS(spaceID, r), archive.Source(ctx), fromCheckout}, nil
}
