package worktree

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/durable"
	"github.com/dispatch/dispatch/internal/platform/git"
	"github.com/dispatch/dispatch/internal/platform/lfs"
	"github.com/dispatch/dispatch/internal/worktree/filter"
	"github.com/dispatch/dispatch/internal/worktree/gitconfig"
	"github.com/dispatch/dispatch/internal/worktree/source"
)

// userGit holds what is needed to return a repo's work as the user's own git would have committed it.
type userGit struct {
	// Settings are those of the source when the tree was first made.
	Settings gitconfig.Settings `json:"settings,omitzero"`
	// Cleaned caches the results of the user's clean filters. See filter.Job.
	Cleaned map[string]string `json:"cleaned,omitempty"`
	// Foreign lists the newest commits in the work that came from the upstream or from another run. They and their ancestors
	// have been filtered already, and must not be again.
	Foreign []string `json:"foreign,omitempty"`
	// LFS is the commit of the lfs.Archive that holds the work's LFS objects, or "".
	LFS string `json:"lfs,omitempty"`
	// Warning says which LFS files are pointers in the tree, and why.
	Warning string `json:"warning,omitempty"`
}

// userConfig reads the git configuration that applies to a source. For a URL, or a checkout that no longer exists, that is
// only the global configuration.
func userConfig(ctx context.Context, location string) (gitconfig.User, error) {
	if source.IsLocal(location) {
		user, err := gitconfig.Read(ctx, location)
		if git.Refusal(err) == nil {
			return user, err
		}
	}
	return gitconfig.Read(ctx, "")
}

// usesFilters reports whether the base, the user's attributes or any of the commits names a filter, LFS included.
func usesFilters(ctx context.Context, objects git.Git, r repo, commits []string) (bool, error) {
	for _, commit := range append([]string{r.Work.Base}, commits...) {
		mentioned, err := filter.Mentioned(ctx, objects, commit, r.Git.Settings)
		if err != nil {
			return false, err
		}
		if mentioned {
			return true, nil
		}
	}
	return false, nil
}

// newRewriter prepares to filter the commits that are reachable from tips. Their objects must be in the given object folders
// or in the mirror. It updates r.Git.Foreign. The rewriter's repo and LFS store are made in scratch.
func (m *Manager) newRewriter(ctx context.Context, spaceID string, r *repo, scratch string, objects, tips, known []string) (*filter.Rewriter, error) {
	user, err := userConfig(ctx, r.Work.Location)
	if err != nil {
		return nil, err
	}
	cleaned := map[string]string{}
	maps.Copy(cleaned, r.Git.Cleaned)
	rewriter, err := filter.New(ctx, filter.Job{
		Base:     r.Work.Base,
		Settings: r.Git.Settings,
		Drivers:  user.Drivers,
		Checkout: r.Work.Location,
		Cleaned:  cleaned,
		LFS:      lfs.Store{Dir: filepath.Join(scratch, "lfs")},
		NewRepo: func(ctx context.Context) (string, error) {
			gitDir, err := os.MkdirTemp(scratch, "filter-")
			if err != nil {
				return "", err
			}
			return gitDir, m.mirrors.InitBare(ctx, r.Mirror, gitDir, objects...)
		},
	})
	if err != nil {
		return nil, err
	}
	if r.Git.Foreign, err = m.foreignCommits(ctx, spaceID, *r, rewriter.Repo(), tips); err != nil {
		return nil, err
	}
	rewriter.Known = slices.Concat(known, r.Git.Foreign, []string{r.Origin.Commit})
	return rewriter, nil
}

// applyFilters rewrites the commits that are reachable from tips as the user's git would have made them, and stores them
// together with their LFS objects. It returns the new id of each commit that changed, and adds the files that could not be
// filtered to leftOut. The folder captured is the LFS store of the capture that was just taken.
func (m *Manager) applyFilters(ctx context.Context, spaceID string, r *repo, store, captured string, tips []string, leftOut *run.LeftOut) (map[string]string, error) {
	tips = slices.DeleteFunc(slices.Clone(tips), func(id string) bool { return id == "" || id == r.Work.Base })
	if len(tips) == 0 {
		return nil, nil
	}
	used, err := usesFilters(ctx, git.Bare(store), *r, tips)
	if err != nil {
		return nil, err
	}
	if !used {
		return nil, nil
	}
	scratch, err := m.bin.Scratch()
	if err != nil {
		return nil, err
	}
	defer m.bin.Release(scratch)
	rewriter, err := m.newRewriter(ctx, spaceID, r, scratch, []string{filepath.Join(store, "objects")}, tips, nil)
	if err != nil {
		return nil, err
	}
	rewritten, err := rewriter.Rewrite(ctx, tips)
	if err != nil {
		return nil, err
	}
	for _, path := range slices.Sorted(maps.Keys(rewriter.LeftOut)) {
		leftOut.Add(run.Omission{Path: path, Reason: run.OmittedFilter, Detail: rewriter.LeftOut[path]})
	}
	var made []string
	for _, tip := range tips {
		if id := rewritten[tip]; id != "" {
			made = append(made, id)
		}
	}
	archive, err := m.archiveLFS(ctx, spaceID, *r, rewriter, slices.Concat(tips, made), captured, leftOut)
	if err != nil {
		return nil, err
	}
	if archive != r.Git.LFS {
		made = append(made, archive)
	}
	alreadyStored := slices.Concat(tips, r.Work.OtherHeads, []string{r.Work.Head, r.Git.LFS})
	if err := keepCommits(ctx, rewriter.Repo(), store, made, alreadyStored); err != nil {
		return nil, fmt.Errorf("store the filtered commits: %w", err)
	}
	r.Git.Cleaned = rewriter.Cleaned
	r.Git.LFS = archive
	return rewritten, nil
}

// foreignFile is the path of the file that lists the commits which the host has seen come into a repo from its upstream or
// from another run. The tree's remote-tracking refs cannot serve for that, since an agent can move them.
func (m *Manager) foreignFile(spaceID string, r repo) string {
	return strings.TrimSuffix(m.storeDir(spaceID, r), ".git") + ".foreign"
}

func (m *Manager) readForeign(spaceID string, r repo) ([]string, error) {
	data, err := os.ReadFile(m.foreignFile(spaceID, r))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return strings.Fields(string(data)), err
}

// noteForeign adds commits to a repo's foreignFile.
func (m *Manager) noteForeign(ctx context.Context, spaceID string, r repo, commits []string) error {
	release, err := m.peeks.Take(ctx, "foreign "+spaceID)
	if err != nil {
		return err
	}
	defer release()
	noted, err := m.readForeign(spaceID, r)
	if err != nil {
		return err
	}
	all := slices.Compact(slices.Sorted(slices.Values(slices.Concat(noted, commits))))
	if len(all) == len(noted) {
		return nil
	}
	return durable.WriteFile(m.foreignFile(spaceID, r), []byte(strings.Join(all, "\n")))
}

// foreignCommits returns the foreign commits that are reachable from tips, without those that are ancestors of another.
func (m *Manager) foreignCommits(ctx context.Context, spaceID string, r repo, objects git.Git, tips []string) ([]string, error) {
	noted, err := m.readForeign(spaceID, r)
	if err != nil {
		return nil, err
	}
	foreign := map[string]bool{}
	for _, id := range slices.Concat(noted, r.Git.Foreign) {
		foreign[id] = true
	}
	if len(foreign) == 0 {
		return nil, nil
	}
	var history strings.Builder
	revs := git.Revisions(tips, []string{r.Work.Base, r.Origin.Commit})
	if err := objects.Stream(ctx, strings.NewReader(revs), &history, "rev-list", "--topo-order", "--parents", "--stdin"); err != nil {
		return nil, err
	}
	var newest []string
	// rev-list prints children before parents, so a commit is marked as covered before its own line is read.
	covered := map[string]bool{}
	for line := range strings.Lines(history.String()) {
		ids := strings.Fields(line)
		if !foreign[ids[0]] && !covered[ids[0]] {
			continue
		}
		if !covered[ids[0]] {
			newest = append(newest, ids[0])
		}
		for _, parent := range ids[1:] {
			covered[parent] = true
		}
	}
	return newest, nil
}

// keepCommits copies commits into a store. known lists commits that the store already has.
func keepCommits(ctx context.Context, from git.Git, store string, commits, known []string) error {
	if len(commits) == 0 {
		return nil
	}
	return from.Transfer(ctx, git.Bare(store), commits, known)
}
