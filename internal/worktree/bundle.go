package worktree

import (
	"context"
	"io"
	"maps"
	"slices"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/git"
	"github.com/dispatch/dispatch/internal/worktree/userrepo"
)

// Bundle writes a run's work on one repo as a git bundle, for userrepo.Fetch. The receiving repo must have the commit
// work.Base. If that is empty, the bundle has the whole history.
func (m *Manager) Bundle(ctx context.Context, runID string, work run.Work, w io.Writer) error {
	mf, err := m.savedRun(runID)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(mf.Repos, func(r repo) bool { return r.Work.Name == work.Name && r.Work.Head != "" })
	if i < 0 {
		return run.Invalidf("run %s left no commit or file in %q: there is nothing to fetch", runID, work.Name)
	}
	r := mf.Repos[i]
	r.Work.Base = work.Base
	return writeBundle(ctx, m.store(mf.Space, r), r, w)
}

func writeBundle(ctx context.Context, store git.Git, r repo, w io.Writer) error {
	// The header is written by hand, because `git bundle create` refuses work with no new commit, and needs a real ref for
	// each name.
	header := "# v3 git bundle\n@object-format=" + r.Mirror.Format + "\n"
	if r.Work.Base != "" {
		header += "-" + r.Work.Base + " base\n"
	}
	header += r.Work.Head + " " + userrepo.BundleHeadRef + "\n"
	for i, name := range r.Work.Others {
		header += r.Work.OtherHeads[i] + " " + userrepo.BundleOthersPrefix + name + "\n"
	}
	for _, name := range slices.Sorted(maps.Keys(r.Work.Tags)) {
		header += r.Work.Tags[name] + " " + userrepo.BundleTagsPrefix + name + "\n"
	}
	if r.Git.LFS != "" {
		header += r.Git.LFS + " " + userrepo.BundleLFSRef + "\n"
	}
	if _, err := io.WriteString(w, header+"\n"); err != nil {
		return err
	}
	return store.Pack(ctx, w, r.fetchedTips(), []string{r.Work.Base})
}
