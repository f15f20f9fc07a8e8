package worktree

import (
	"context"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/git"
	"github.com/dispatch/dispatch/internal/worktree/source"
)

// DiffBetween writes the patch that turns the work of one save into that of another, which may be of another space.
// A repo that only one of them has is taken to be unchanged in the other.
func (m *Manager) DiffBetween(ctx context.Context, fromID, toID string, stat bool, w io.Writer) error {
	from, err := m.savedRun(fromID)
	if err != nil {
		return err
	}
	to, err := m.savedRun(toID)
	if err != nil {
		return err
	}
	scratch, err := m.bin.Scratch()
	if err != nil {
		return err
	}
	defer m.bin.Release(scratch)

	pairs := pairRepos(from.Repos, to.Repos)
	for _, pair := range pairs {
		if pair.from.Mirror.Format != pair.to.Mirror.Format {
			return run.Invalidf("git cannot compare the two repos %s, since one uses SHA-1 and the other SHA-256: read each run's own diff", pair.to.Work.Name)
		}
	}
	named := len(from.works()) > 1 || len(to.works()) > 1
	for i, pair := range pairs {
		// The two heads are in different stores, so git needs a throwaway repo that borrows from both.
		borrowed := []string{m.mirrors.Objects(pair.from.Mirror)}
		for _, store := range []string{m.storeDir(from.Space, pair.from), m.storeDir(to.Space, pair.to)} {
			if objects := filepath.Join(store, "objects"); source.IsRealDir(objects) {
				borrowed = append(borrowed, objects)
			}
		}
		dir := filepath.Join(scratch, strconv.Itoa(i))
		if err := m.mirrors.InitBare(ctx, pair.to.Mirror, dir, borrowed...); err != nil {
			return fmt.Errorf("open the saved work on %s: %w", pair.to.Work.Name, err)
		}
		if err := pair.diff(ctx, git.Bare(dir), stat, named || pair.to.Parent != "", w); err != nil {
			return fmt.Errorf("compare the work on %s: %w", pair.to.Work.Name, err)
		}
	}
	return nil
}

// repoPair is one repo as two saves have it.
type repoPair struct{ from, to repo }

func (p repoPair) diff(ctx context.Context, store git.Git, stat, named bool, w io.Writer) error {
	work := run.Work{Name: p.to.Work.Name, Base: p.from.Work.Head, Head: p.to.Work.Head}
	if work.Head == "" && work.Base != "" { // The second repo has no commit.
		var err error
		if work.Head, err = store.Output(ctx, "mktree"); err != nil {
			return err
		}
	}
	return diffRepo(ctx, store, work, DiffOptions{Stat: stat}, named, w)
}

// pairRepos finds each repo's counterpart in another save. The surest signs come first, since a repo may have been
// named by its URL in one space and by a checkout's path in the other.
func pairRepos(from, to []repo) []repoPair {
	onlyOneEach := len(from) == 1 && len(to) == 1
	signs := []func(a, b repo) bool{
		func(a, b repo) bool { return a.Mirror == b.Mirror && a.Work.Name == b.Work.Name },
		func(a, b repo) bool { return a.Mirror == b.Mirror },
		func(a, b repo) bool { return a.Work.Name == b.Work.Name || onlyOneEach },
	}
	unpaired := slices.Clone(from)
	counterparts := map[int]repo{}
	for _, same := range signs {
		for i, r := range to {
			if _, paired := counterparts[i]; paired {
				continue
			}
			if j := slices.IndexFunc(unpaired, func(other repo) bool { return same(other, r) }); j >= 0 {
				counterparts[i] = unpaired[j]
				unpaired = slices.Delete(unpaired, j, j+1)
			}
		}
	}

	var pairs []repoPair
	for i, r := range to {
		counterpart, paired := counterparts[i]
		if !paired {
			counterpart = r.unchanged()
		}
		pairs = append(pairs, repoPair{from: counterpart, to: r})
	}
	for _, r := range unpaired {
		pairs = append(pairs, repoPair{from: r, to: r.unchanged()})
	}
	return pairs
}

// unchanged returns the repo as it would be without the space's own work.
func (r repo) unchanged() repo {
	r.Work.Head = r.Work.DiffStart()
	return r
}
