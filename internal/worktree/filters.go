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
	"github.com/dispatch/dispatch/internal/worktree/filter"
	"github.com/dispatch/dispatch/internal/worktree/gitconfig"
	"github.com/dispatch/dispatch/internal/worktree/lfs"
	"github.com/dispatch/dispatch/internal/worktree/source"
)

// userGit is what a repo needs for its work to come back as the user's own git would have committed it.
type userGit struct {
	// Settings are those of the source when the tree was first made.
	Settings gitconfig.Settings `json:"settings,omitzero"`
	// Cleaned has the results of the user's filters. See filter.Job.
	Cleaned map[string]string `json:"cleaned,omitempty"`
	// Foreign has the newest commits in the work that came from the upstream or from another run, and so are filtered already.
	Foreign []string `json:"foreign,omitempty"`
	// LFS is the commit of the lfs.Archive that holds the work's LFS objects, or "".
	LFS string `json:"lfs,omitempty"`
	// Warning says which LFS files are pointers in the tree, and why.
	Warning string `json:"warning,omitempty"`
}

// userConfig reads a source's git configuration. A URL has only the global settings, and so has a checkout that is gone.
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
		if mentioned || err != nil {
			return mentioned, err
		}
	}
	return false, nil
}

// newRewriter prepares to filter the commits that tips reach, which are in the object folders or in the mirror.
// It adds the foreign commits among them to r. Its repo and its LFS store are in scratch.
func (m *Manager) newRewriter(ctx context.Context, spaceID string, r *repo, scratch string, objects, tips, known []string) (*filter.Rewriter, error) {
	user, err := userConfig(ctx, r.Work.Location)
	if err != nil {
		return nil, err
	}
	cleaned := map[string]string{}
	maps.Copy(cleaned, r.Git.Cleaned)
	rewriter, err := filter.New(ctx, filter.Job{
		Base: r.Work.Base, Settings: r.Git.Settings, Drivers: user.Drivers, Checkout: r.Work.Location, Cleaned: cleaned,
		LFS: lfs.Store{Dir: filepath.Join(scratch, "lfs")},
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

// applyFilters stores the commits that tips reach as the user's git would have made them, together with their
// LFS objects. It returns the new id of each commit that this changed, and notes in leftOut what it could not take.
// The folder captured is the LFS store of the capture that has just been taken.
func (m *Manager) applyFilters(ctx context.Context, spaceID string, r *repo, store, captured string, tips []string, leftOut *run.LeftOut) (map[string]string, error) {
	tips = slices.DeleteFunc(slices.Clone(tips), func(id string) bool { return id == "" || id == r.Work.Base })
	if len(tips) == 0 {
		return nil, nil
	}
	used, err := usesFilters(ctx, git.Bare(store), *r, tips)
	if err != nil || !used {
		return nil, err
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
	if err := keepCommits(ctx, rewriter.Repo(), store, made, slices.Concat(tips, r.Work.OtherHeads, []string{r.Work.Head, r.Git.LFS})); err != nil {
		return nil, fmt.Errorf("store the filtered commits: %w", err)
	}
	r.Git.Cleaned = rewriter.Cleaned
	r.Git.LFS = archive
	return rewritten, nil
}

// foreignFile lists the commits that the host has seen come into a repo from its upstream or from another run.
// The tree's own remote-tracking refs prove nothing, since an agent can move them.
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

// foreignCommits returns the newest foreign commits that tips reach.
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

// keepCommits copies commits into a store, which has those in known.
func keepCommits(ctx context.Context, from git.Git, store string, commits, known []string) error {
	if len(commits) == 0 {
		return nil
	}
	return from.Transfer(ctx, git.Bare(store), commits, known)
}
